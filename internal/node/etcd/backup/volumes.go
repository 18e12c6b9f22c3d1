package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/foldertar"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	volumesName = "volumes"
	maxVolumes  = 10_000
	// volumeWindow bounds the memory that another node's stream takes here.
	volumeWindow = 4 << 20
)

// PauseAnnotation says, on a claim or a pod, whether the volume's pods are paused while it is copied.
const PauseAnnotation = "hyperkube/backup-pause"

// Volume is a folder of the built-in storage that a backup holds.
type Volume = state.Volume

// VolumeSource reaches the volumes on their nodes.
type VolumeSource interface {
	// Survey lists those that can be copied now, in groups to copy at once, and has a sentence for each that cannot.
	Survey(ctx context.Context, m *machine.Machine, own *state.Node) (groups [][]Volume, leftOut []string)
	// Send writes a group's folders as Compress does, each as the foldertar part with its PartName.
	// received ends once they have all arrived.
	Send(ctx context.Context, group []Volume, to io.Writer, received io.Reader) error
	// Close removes what it took to reach the nodes.
	Close(ctx context.Context)
}

// PartName returns the name, in an archive, of the volume with this folder.
func PartName(folder string) string {
	return volumesName + strings.TrimPrefix(folder, builtin.VolumeDir)
}

// IsVolumeFolder reports whether a path may be that of a volume of the built-in storage.
func IsVolumeFolder(folder string) bool {
	name, inside := strings.CutPrefix(folder, builtin.VolumeDir+"/")
	return inside && restorable(folder) && !strings.HasPrefix(name, ".")
}

func (b *Manifest) checkVolumes() error {
	if len(b.Volumes) > maxVolumes {
		return fmt.Errorf("there are more than %d volumes", maxVolumes)
	}
	seen := map[string]bool{}
	for _, v := range b.Volumes {
		if !IsVolumeFolder(v.Path) || v.Node == "" || v.Size < 0 || seen[v.Claim] || path.Dir(v.Claim) == "." {
			return fmt.Errorf("%.200q is not a volume that a backup may hold", v.String())
		}
		seen[v.Claim] = true
	}
	return nil
}

// Compress gives what write writes as one zstd frame, with a checksum.
func Compress(to io.Writer, write func(io.Writer) error) error {
	// Use one thread, and leave the other processors to the servers.
	compressed, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(volumeWindow))
	if err == nil {
		err = write(compressed)
	}
	if err != nil {
		return err
	}
	return compressed.Close()
}

// Decompress undoes Compress. It fails unless read takes all that there is, and the checksum holds.
func Decompress(from io.Reader, read func(io.Reader) error) error {
	plain, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(volumeWindow), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := read(plain); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, plain, 1); err == nil {
		return errTrailing
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// copyGroup passes a node's stream on as it came, and checks that it holds these volumes and nothing else.
// It returns the claims of those that changed meanwhile.
func copyGroup(ctx context.Context, source VolumeSource, group []Volume, to io.Writer) (changed []string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, sender := io.Pipe()
	received, arrived := io.Pipe()
	sent := make(chan struct{})
	go func() {
		sender.CloseWithError(source.Send(ctx, group, sender, received))
		close(sent)
	}()
	err = Decompress(io.TeeReader(stream, to), func(plain io.Reader) error {
		for _, v := range group {
			hasChanged, err := foldertar.Copy(io.Discard, plain, PartName(v.Path))
			if err != nil {
				return err
			} else if hasChanged && !v.MayChange {
				changed = append(changed, v.Claim)
			}
		}
		return arrived.Close()
	})
	arrived.Close()
	stream.Close()
	cancel()
	<-sent
	return changed, err
}

// LeftOut completes "the backup lacks" for these volumes.
func LeftOut(volumes []Volume, why error) string {
	var claims []string
	for _, v := range volumes {
		claims = append(claims, v.Claim)
	}
	slices.Sort(claims)
	return "the volume of " + strings.Join(claims, ", ") + ": " + strings.Join(strings.Fields(why.Error()), " ")
}

// Flaws completes "the backup" for each way in which it falls short, with the remedy.
func Flaws(last state.LastBackup) (flaws []string) {
	for _, line := range last.LeftOut {
		flaws = append(flaws, "lacks "+line)
	}
	if len(last.Changed) > 0 {
		flaws = append(flaws, fmt.Sprintf("has files of %s that changed while they were copied, so a database there may not open; "+
			"run `kubectl annotate pvc NAME %s=true` to pause its pods for the copy, or =false to accept that",
			strings.Join(last.Changed, ", "), PauseAnnotation))
	}
	return flaws
}
