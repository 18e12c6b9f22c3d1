package installtree

// A rollout that a power cut or a reboot has interrupted goes on at the next boot.
const (
	// RolloutFile exists on the node that drives a rollout, until that has ended.
	RolloutFile = "/var/lib/hyperkube/rollout/outgoing/request.json"
	// ResumeUnit runs `hyperkube node rollout --ResumeFlag` whenever StartUnit is started, if there is a RolloutFile.
	ResumeUnit = "hyperkube-resume-rollout.service"
	ResumeFlag = "resume"
)

// resumeUnit waits for nothing else: the rollout waits for set-up itself.
const resumeUnit = `[Unit]
Description=Resume the rollout that was interrupted
ConditionPathExists=` + RolloutFile + `
After=` + MountsUnit + `

[Service]
Type=oneshot
ExecStart=/` + Binary + ` node rollout --` + ResumeFlag + `
SyslogIdentifier=hyperkube-rollout
`
