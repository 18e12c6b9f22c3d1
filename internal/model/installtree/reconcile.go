package installtree

// ReconcileUnit runs one pass of the reconciler. The monitor starts it, since the monitor itself may not write to /etc.
const ReconcileUnit = "hyperkube-reconcile.service"

const reconcileUnit = `[Unit]
Description=Put back what set-up made on this node
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart=/` + Binary + ` node reconcile
SyslogIdentifier=hyperkube-reconcile
# A pass that finds nothing logs nothing, not even systemd's lines about its start and end.
SyslogLevel=notice
LogLevelMax=notice
`
