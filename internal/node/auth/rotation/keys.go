package rotation

import (
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
)

const (
	clusterCA = "ca"
	caYears   = 10
	// mostCrossSigned is how many rotations a pod outlives with the CA that it first read.
	mostCrossSigned = 3

	accountKey, accountPublicKeys = component.PKIDir + "/sa.key", component.PKIDir + "/sa.pub"
)

// caNames are those in the PKI folder. The cluster's comes last: a node that has its new key has all the others.
var caNames = []string{"etcd/ca", "front-proxy-ca", clusterCA}

func certFile(ca string) string { return component.PKIDir + "/" + ca + ".crt" }
func keyFile(ca string) string  { return component.PKIDir + "/" + ca + ".key" }

// privateKeys are for control planes alone.
type privateKeys struct {
	// Files holds the new text of each key's file, by its path.
	Files   map[string]string `json:"files,omitempty"`
	Secrets []byte            `json:"secrets,omitempty"`
}

// generate makes the new keys for these targets.
func generate(m *machine.Machine, targets []Target) (*Rotation, privateKeys, error) {
	r := &Rotation{Format: format, ID: strings.ToLower(rand.Text()[:10]), Targets: targets, Stage: Trust}
	keys := privateKeys{Files: map[string]string{}}
	if r.Has(SecretsKey) {
		keys.Secrets = make([]byte, 32)
		rand.Read(keys.Secrets)
	}
	if r.Has(ServiceAccountKey) {
		key, text, err := newKey()
		if err != nil {
			return nil, keys, err
		}
		public, err := x509.MarshalPKIXPublicKey(key.Public())
		if err != nil {
			return nil, keys, err
		}
		keys.Files[accountKey] = text
		r.ServiceAccountKey = string(pem.EncodeToMemory(&pem.Block{Type: keyutil.PublicKeyBlockType, Bytes: public}))
		if r.RetiredKeyIDs, err = keyIDs(m.Text(accountPublicKeys)); err != nil {
			return nil, keys, fmt.Errorf("%s: %w", accountPublicKeys, err)
		}
	}
	if r.Has(CA) {
		r.CAs = map[string]string{}
		for _, name := range caNames {
			var err error
			if r.CAs[name], keys.Files[keyFile(name)], err = succeed(m, name); err != nil {
				return nil, keys, fmt.Errorf("%s: %w", certFile(name), err)
			}
		}
	}
	return r, keys, nil
}

func newKey() (crypto.Signer, string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, string(text), err
}

// succeed returns the texts of the files of a CA's successor.
func succeed(m *machine.Machine, name string) (certText, keyText string, err error) {
	old, err := tls.LoadX509KeyPair(m.Path(certFile(name)), m.Path(keyFile(name)))
	if err != nil {
		return "", "", err
	}
	key, keyText, err := newKey()
	if err != nil {
		return "", "", err
	}
	now := m.Clock.Now()
	template := &x509.Certificate{
		RawSubject: old.Leaf.RawSubject, DNSNames: old.Leaf.DNSNames, KeyUsage: old.Leaf.KeyUsage | x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true,
		// It is valid whenever the old one is, so a wrong clock cannot make it useless.
		NotBefore: old.Leaf.NotBefore, NotAfter: slices.MaxFunc([]time.Time{now.AddDate(caYears, 0, 0), old.Leaf.NotAfter}, time.Time.Compare),
	}
	fresh, err := sign(template, template, key.Public(), key)
	if err != nil || name != clusterCA {
		return pki.Encode(fresh...), keyText, err
	}
	// Both have one name, so only this tells OpenSSL that the certificate is not self-signed.
	template.SubjectKeyId, template.AuthorityKeyId = fresh[0].SubjectKeyId, old.Leaf.SubjectKeyId
	chain, err := sign(template, old.Leaf, key.Public(), old.PrivateKey)
	chain = append(chain, pki.Certificates(m.Text(keyFile(name)))...)
	return pki.Encode(fresh...), keyText + pki.Encode(chain[:min(len(chain), mostCrossSigned)]...), err
}

func sign(template, parent *x509.Certificate, public crypto.PublicKey, signer crypto.PrivateKey) ([]*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificates(der)
}

// sealer derives its key from that of the CA in use. So the right to read Secrets does not give the new keys.
func sealer(m *machine.Machine, id string) (cipher.AEAD, error) {
	caKey, err := keyutil.PrivateKeyFromFile(m.Path(keyFile(clusterCA)))
	if err != nil {
		return nil, err
	}
	material, err := x509.MarshalPKCS8PrivateKey(caKey)
	if err != nil {
		return nil, err
	}
	key, err := hkdf.Key(sha256.New, material, nil, "hyperkube: rotation "+id, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// public returns what the sealed keys vouch for, so that an edit of the ConfigMap cannot make a control plane trust another key.
func (r *Rotation) public() []byte {
	return fmt.Append(nil, r.Targets, r.CAs, r.ServiceAccountKey)
}

func (r *Rotation) seal(m *machine.Machine, keys privateKeys) ([]byte, error) {
	aead, err := sealer(m, r.ID)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(keys)
	return aead.Seal(nil, nil, plain, r.public()), err
}

func (r *Rotation) open(m *machine.Machine, sealed []byte) (keys privateKeys, err error) {
	aead, err := sealer(m, r.ID)
	if err != nil {
		return keys, err
	}
	plain, err := aead.Open(nil, nil, sealed, r.public())
	if err != nil {
		return keys, errors.New("this node's CA does not open the new keys, or they were changed; " + startAgain)
	}
	return keys, json.Unmarshal(plain, &keys)
}

const startAgain = "delete the ConfigMap kube-system/" + objectName + ", and run `hyperkube node rotate` for the same keys again"
