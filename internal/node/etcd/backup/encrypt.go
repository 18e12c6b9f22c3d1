package backup

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"

	"hyperpack/internal/model/kubeenv"
)

const (
	ageMagic = "age-encryption.org/"
	// clusterStanza, in age's header, names the cluster to a node that cannot open the backup. age ignores it.
	clusterStanza = "hyperkube-cluster"
)

// Identities are the secret keys with which to open an encrypted backup.
type Identities []age.Identity

// ReadIdentities reads files that `age-keygen` has written. A pipe will do.
func ReadIdentities(files []string) (all Identities, err error) {
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("--identity: %w; check the path", err)
		}
		text, err := io.ReadAll(io.LimitReader(file, 1<<20))
		if file.Close(); err != nil {
			return nil, fmt.Errorf("--identity: %w", err)
		}
		identities, err := parseIdentities(string(text))
		if err != nil {
			return nil, fmt.Errorf("--identity: %s %w", name, err)
		}
		all = append(all, identities...)
	}
	return all, nil
}

// parseIdentities quotes nothing of the text in its errors.
func parseIdentities(text string) (Identities, error) {
	var trimmed strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	text = strings.TrimSpace(trimmed.String())
	identities, err := age.ParseIdentities(strings.NewReader(text))
	switch {
	case err == nil:
		return identities, nil
	case strings.HasPrefix(text, ageMagic), strings.HasPrefix(text, "-----BEGIN AGE"):
		return nil, errors.New("is itself encrypted; pass `--identity <(age --decrypt FILE)`")
	case strings.HasPrefix(text, "age1"):
		return nil, errors.New("holds a public key; name the file with the line AGE-SECRET-KEY-…")
	case strings.Contains(text, "\x00"):
		return nil, errors.New("is binary or UTF-16; save it as UTF-8")
	}
	return nil, errors.New("holds no secret key of age, or a damaged one; name the file that `age-keygen` wrote")
}

// encrypt returns what encrypts to the recipients, and the key of this one file, with which to read it back.
func encrypt(to io.Writer, recipients, cluster string) (io.WriteCloser, Identities, error) {
	all, err := kubeenv.ParseRecipients(recipients)
	if err != nil {
		return nil, nil, fmt.Errorf("KUBE_BACKUP_RECIPIENTS: %w", err)
	}
	first := &labelling{Recipient: all[0], cluster: cluster}
	all[0] = first
	encrypted, err := age.Encrypt(to, all...)
	return encrypted, Identities{age.NewInjectedFileKeyIdentity(first.fileKey)}, err
}

// labelling is a recipient that adds clusterStanza, and remembers the file's key.
type labelling struct {
	age.Recipient
	cluster string
	fileKey []byte
}

func (l *labelling) WrapWithLabels(fileKey []byte) (stanzas []*age.Stanza, labels []string, err error) {
	l.fileKey = slices.Clone(fileKey)
	if inner, hasLabels := l.Recipient.(age.RecipientWithLabels); hasLabels {
		stanzas, labels, err = inner.WrapWithLabels(fileKey)
	} else {
		stanzas, err = l.Wrap(fileKey)
	}
	if l.cluster != "" {
		stanzas = append(stanzas, &age.Stanza{Type: clusterStanza, Args: []string{l.cluster}})
	}
	return stanzas, labels, err
}

// clusterLabel is an identity that opens nothing, and learns what clusterStanza says.
type clusterLabel string

func (l *clusterLabel) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, stanza := range stanzas {
		if stanza.Type == clusterStanza && len(stanza.Args) == 1 {
			*l = clusterLabel(stanza.Args[0])
		}
	}
	return nil, age.ErrIncorrectIdentity
}

// decrypt returns a file that is not encrypted as it is.
func decrypt(from io.Reader, identities Identities) (io.Reader, error) {
	buffered := bufio.NewReader(from)
	start, err := buffered.Peek(len(ageMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case !bytes.Equal(start, []byte(ageMagic)):
		return buffered, nil
	case len(identities) == 0:
		return nil, errors.New("it is encrypted; pass --identity FILE, with the secret key for one of KUBE_BACKUP_RECIPIENTS")
	}
	plain, err := age.Decrypt(buffered, identities...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, errors.New("it is encrypted to other keys than that of --identity; pass the secret key for one of KUBE_BACKUP_RECIPIENTS")
	} else if err != nil {
		return nil, damaged("at its start", err)
	}
	return plain, nil
}
