package fakenode

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

const year = 365 * 24 * time.Hour

// issue returns a new certificate and its key: a CA's, or one signed by the pair at that path.
func (n *Node) issue(ca, name string, hosts []string) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	n.must(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: n.now.Add(-5 * time.Minute), NotAfter: n.now.Add(year)}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: private}
	if ca == "" {
		template.IsCA, template.BasicConstraintsValid, template.NotAfter = true, true, n.now.Add(10*year)
	} else {
		signer, err = tls.LoadX509KeyPair(n.Path(ca+".crt"), n.Path(ca+".key"))
		n.must(err)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, &private.PublicKey, signer.PrivateKey)
	n.must(err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(private)
	n.must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(keyPEM)
}

// MakePair writes NAME.crt and NAME.key, valid from the node's present time, unless they are there.
// With no CA, it is one.
func (n *Node) MakePair(name, ca string, hosts ...string) {
	n.makePair(name, path.Base(name), ca, hosts)
}

// MakeSharedKeys writes the CAs and the service accounts' key, for a node that has not been set up.
func (n *Node) MakeSharedKeys() {
	const dir = component.PKIDir + "/"
	for _, ca := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		n.MakePair(dir+ca, "")
	}
	n.makeAccountKey(dir)
}

func (n *Node) makeAccountKey(dir string) {
	if !n.Exists(dir + "sa.key") {
		public, private := n.issue("", "sa", nil)
		n.Write(dir+"sa.pub", public)
		n.Write(dir+"sa.key", private)
	}
}

func (n *Node) makePair(name, subject, ca string, hosts []string) {
	if !n.Exists(name + ".crt") {
		cert, key := n.issue(ca, subject, hosts)
		n.Write(name+".crt", cert)
		n.Write(name+".key", key)
	}
}

// clusterConfiguration is the part of kubeadm's that decides on certificates.
type clusterConfiguration struct {
	CertificatesDir string
	APIServer       struct{ CertSANs []string }
	Etcd            struct {
		External *struct{}
		Local    struct{ PeerCertSANs []string }
	}
}

func (n *Node) kubeadm(command machine.Command) (string, error) {
	line := strings.Join(command.Args, " ")
	if err := n.Change(command.Args...); err != nil || command.Stdin == nil {
		return "", err
	}
	documents, err := io.ReadAll(command.Stdin)
	n.must(err)
	var config clusterConfiguration
	for document := range strings.SplitSeq(string(documents), "---\n") {
		if strings.Contains(document, "kind: ClusterConfiguration") {
			n.must(yaml.Unmarshal([]byte(document), &config))
		}
	}
	switch {
	case strings.Contains(line, "phase certs all"):
		n.makeCertificates(config)
	case strings.Contains(line, "kubeconfig user"):
		user := strings.TrimPrefix(command.Args[3], "--client-name=")
		cert, key := n.issue(component.PKIDir+"/ca", user, nil)
		data, err := clientcmd.Write(api.Config{
			Clusters:  map[string]*api.Cluster{"kubernetes": {}},
			AuthInfos: map[string]*api.AuthInfo{user: {ClientCertificateData: []byte(cert), ClientKeyData: []byte(key)}},
		})
		return string(data), err
	}
	return "", nil
}

func (n *Node) makeCertificates(config clusterConfiguration) {
	dir := strings.TrimPrefix(config.CertificatesDir, n.Root) + "/"
	signs := map[string][]string{"ca": {"apiserver", "apiserver-kubelet-client"}, "front-proxy-ca": {"front-proxy-client"}}
	if config.Etcd.External == nil {
		signs["etcd/ca"] = []string{"apiserver-etcd-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client"}
	}
	for ca, names := range signs {
		subject := map[string]string{"ca": "kubernetes", "front-proxy-ca": "front-proxy-ca", "etcd/ca": "etcd-ca"}[ca]
		n.makePair(dir+ca, subject, "", nil)
		for _, name := range names {
			hosts := config.APIServer.CertSANs
			if name == "etcd/peer" {
				hosts = slices.Concat(hosts, config.Etcd.Local.PeerCertSANs)
			}
			n.MakePair(dir+name, dir+ca, hosts...)
		}
	}
	n.makeAccountKey(dir)
}

// kubectl keeps the text of each applied file as one object. It knows no kind in extensions/v1beta1.
func (n *Node) kubectl(command machine.Command) (string, error) {
	file := strings.TrimPrefix(strings.TrimPrefix(command.Args[len(command.Args)-1], "--filename="), n.Root)
	text, applied := n.Text(file), ""
	n.Cluster.Get(file, &applied)
	switch {
	case !n.Cluster.up():
		return "", errors.New("connection refused")
	case strings.Contains(text, "extensions/v1beta1"):
		return "", errors.New(`no matches for kind "Ingress" in version "extensions/v1beta1"` + "\nensure CRDs are installed first")
	case command.Args[1] == "diff" && text != applied:
		return "-\n+\n", errors.New("exit status 1")
	case command.Args[1] == "apply":
		if err := n.Change("kubectl apply", file); err != nil {
			return "", err
		}
		n.Cluster.Put(file, text)
	case command.Args[1] != "diff":
		return "", fmt.Errorf("the fake kubectl cannot %s", command.Args[1])
	}
	return "", nil
}
