package installtree

// A kube-env can arrive as a systemd credential.
const (
	KubeEnvCredential = "hyperkube.kube-env"
	// CredentialUnit runs `hyperkube node CredentialCommand` whenever StartUnit is started, if there is a credential.
	CredentialUnit    = "hyperkube-credential.service"
	CredentialCommand = "credential"
)

// The conditions name each place in which systemd looks, so that a node with no credential starts no process.
const credentialUnit = `[Unit]
Description=Take the kube-env from a systemd credential
ConditionCredential=|` + KubeEnvCredential + `
ConditionPathExistsGlob=|/etc/credstore*/` + KubeEnvCredential + `
ConditionPathExistsGlob=|/run/credstore*/` + KubeEnvCredential + `
ConditionPathExistsGlob=|/usr/lib/credstore*/` + KubeEnvCredential + `
Before=` + ConfigureUnit + ` ` + ImagesUnit + `

[Service]
Type=oneshot
# Not LoadCredential, which hands over an encrypted one as it is.
ImportCredential=` + KubeEnvCredential + `
ExecStart=/` + Binary + ` node ` + CredentialCommand + `
# The console may be all that there is to see of a new machine.
SyslogIdentifier=hyperkube-credential
StandardError=journal+console
`
