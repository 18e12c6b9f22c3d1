package ospackage

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
)

// rpmRivals covers Fedora's packages and those of pkgs.k8s.io.
var rpmRivals = map[string]rivals{
	component.Kubelet:           {standIn: "kubelet", others: []string{"kubernetes-node"}},
	component.Proxy:             {others: []string{"kubernetes-node"}},
	component.Kubeadm:           {standIn: "kubeadm", others: []string{"kubernetes-kubeadm"}},
	component.Kubectl:           {standIn: "kubectl", others: []string{"kubernetes-client"}},
	component.Etcd:              {standIn: "etcd"},
	component.APIServer:         {others: []string{"kubernetes-master"}},
	component.ControllerManager: {others: []string{"kubernetes-master"}},
	component.Scheduler:         {others: []string{"kubernetes-master"}},
}

const (
	rpmSHA256 = 8
	// maxRPM leaves the headers room below the 32-bit sizes of the format.
	maxRPM = math.MaxUint32 - 64<<20
)

var fileTypes = map[fstree.Kind]int64{fstree.Regular: 0o100000, fstree.Directory: 0o040000, fstree.SymbolicLink: 0o120000}

// WriteRPM writes an rpm package. Go's libraries for that hold every file in memory, so the format
// is written here: a lead, a signature header, the main header and a gzipped cpio archive.
func (p Payload) WriteRPM(w io.Writer) error {
	entries, err := p.with()
	if err != nil {
		return err
	}
	// Shared folders belong to other packages, whose modes for them may differ. Our units' drop-in folders are ours.
	entries = slices.DeleteFunc(entries, func(entry fstree.Entry) bool {
		return entry.Kind == fstree.Directory && !strings.Contains(entry.Path, "/hyperkube") && !strings.HasSuffix(entry.Path, ".service.d")
	})
	header := p.rpmIdentity()
	p.addRPMRelations(header)
	if err := p.addRPMFiles(header, entries); err != nil {
		return err
	}
	digest := sha256.New()
	var archiveSize int64
	_, err = p.spool(w,
		func(file io.WriteSeeker) error {
			packed, err := gzsplice.NewWriter(io.MultiWriter(file, digest), p.Blocks)
			if err != nil {
				return err
			}
			if archiveSize, err = writeCPIO(packed, entries, p.Release.Created.Unix()); err != nil {
				return err
			}
			return packed.Close()
		},
		func(packedSize int64) ([]byte, error) {
			header.addString(tagPayloadDigest, hex.EncodeToString(digest.Sum(nil)))
			header.addInt32(tagPayloadDigestAlgo, rpmSHA256)
			encoded := header.encode(tagRegion)
			signature := rpmHeader{}
			signature.setString(sigSHA256, fmt.Sprintf("%x", sha256.Sum256(encoded)))
			signature.addInt32(sigSize, int64(len(encoded))+packedSize)
			signature.addInt32(sigPayloadSize, archiveSize)
			return slices.Concat(rpmLead(name+"-"+artefact.FullVersion(p.Release)), pad(signature.encode(sigRegion), 8), encoded), nil
		})
	return err
}

func (p Payload) rpmIdentity() rpmHeader {
	header := rpmHeader{}
	header.addString(tagLocales, "C")
	header.setText(tagSummary, summary)
	header.setText(tagDescription, description(p.Release))
	header.setText(tagGroup, "Unspecified")
	header.addInt32(tagBuildTime, p.Release.Created.Unix())
	for tag, text := range map[rpmTag]string{
		tagName: name, tagVersion: artefact.PackageVersion(p.Release.Version), tagRelease: artefact.PackageRevision(p.Release),
		tagOS: "linux", tagArch: architecture.Of(p.Arch).Kernel, tagLicense: "Apache-2.0", tagBuildHost: "localhost",
		tagPayloadFormat: "cpio", tagPayloadCompressor: "gzip",
		// A package that names no source package is taken for one.
		tagSourceRPM: name + "-" + artefact.FullVersion(p.Release) + ".src.rpm",
		// $1 counts the versions that will remain installed.
		tagPostIn:     "if " + systemdRuns + "; then\n\t" + reloadUnits + "\n\t" + configureAgain + "\n\t" + awaitKubeEnv + "\nfi\n",
		tagPreUn:      "[ \"$1\" = 0 ] || exit 0\n" + stopUnits(p.Release, systemdRuns),
		tagPostUn:     "[ \"$1\" = 0 ] && " + systemdRuns + " || exit 0\n" + reloadUnits + "\n",
		tagPostInProg: "/bin/sh", tagPreUnProg: "/bin/sh", tagPostUnProg: "/bin/sh",
	} {
		header.setString(tag, text)
	}
	return header
}

func (p Payload) addRPMRelations(header rpmHeader) {
	provides, conflicts := relations(p.Release, rpmRivals)
	for _, provided := range append([]relation{{name, artefact.FullVersion(p.Release)}}, provides...) {
		header.addRelation(tagsProvides, provided.name, senseEqual, provided.version)
	}
	for _, rival := range conflicts {
		header.addRelation(tagsConflicts, rival, senseAny, "")
	}
	header.addRelation(tagsRequires, "/bin/sh", senseScripts, "")
	features := []relation{
		{"CompressedFileNames", "3.0.4-1"},
		{"FileDigests", "4.6.0-1"},
		{"PayloadFilesHavePrefix", "4.0-1"},
		{"RichDependencies", "4.12.0-1"},
	}
	if strings.Contains(artefact.FullVersion(p.Release), "~") {
		features = append(features, relation{"TildeInVersions", "4.10.0-1"})
	}
	requires := []string{"iptables", "util-linux"}
	recommends := []string{"(containerd or containerd.io or cri-o)", "(containernetworking-plugins or kubernetes-cni)", "kmod", "nftables"}
	if p.Runtime != nil {
		requires = []string{"util-linux"}
		recommends = []string{"kmod"}
	}
	for _, needed := range requires {
		header.addRelation(tagsRequires, needed, senseAny, "")
	}
	for _, useful := range recommends {
		header.addRelation(tagsRecommends, useful, senseAny, "")
	}
	for _, feature := range features {
		header.addRelation(tagsRequires, "rpmlib("+feature.name+")", senseFeature, feature.version)
	}
}

func (p Payload) addRPMFiles(header rpmHeader, entries []fstree.Entry) error {
	var folders []string
	var total int64
	for i, entry := range entries {
		size := entry.Content.Size + int64(len(entry.Target))
		if total += size; total > maxRPM {
			return fmt.Errorf("an rpm holds less than 4 GiB, and with %s the files take more; carry fewer extraImages", entry.Path)
		}
		var digest string
		if entry.Kind == fstree.Regular {
			var err error
			if digest, err = entry.Content.Digest(); err != nil {
				return fmt.Errorf("%s: %w", entry.Path, err)
			}
		}
		folder, base := path.Split("/" + entry.Path)
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
			header.addString(tagDirNames, folder)
		}
		for tag, text := range map[rpmTag]string{
			tagBaseNames: base, tagFileDigests: digest, tagFileLinkTos: entry.Target,
			tagFileUserName: "root", tagFileGroupName: "root", tagFileLangs: "",
		} {
			header.addString(tag, text)
		}
		for tag, number := range map[rpmTag]int64{
			tagDirIndexes: int64(slices.Index(folders, folder)), tagFileSizes: size, tagFileMTimes: p.Release.Created.Unix(),
			tagFileFlags: 0, tagFileVerifyFlags: -1, tagFileDevices: 1, tagFileInodes: int64(i + 1),
		} {
			header.addInt32(tag, number)
		}
		header.addInt16(tagFileModes, fileTypes[entry.Kind]|entry.Mode)
		header.addInt16(tagFileRDevs, 0)
	}
	header.addInt32(tagSize, total)
	header.addInt32(tagFileDigestAlgo, rpmSHA256)
	return nil
}

// writeCPIO writes the "new ASCII" format, and returns its length.
func writeCPIO(w io.Writer, entries []fstree.Entry, modified int64) (length int64, err error) {
	record := func(name string, inode int, mode, modified int64, content fstree.Content) error {
		// Inode, mode, owner, group, links, time, size, four device numbers, the name's size, no checksum.
		head := pad(fmt.Appendf(nil, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00",
			inode, mode, 0, 1, modified, content.Size, 0, len(name)+1, 0, name), 4)
		padding := make([]byte, -content.Size&3)
		length += int64(len(head)+len(padding)) + content.Size
		if _, err := w.Write(head); err != nil {
			return err
		}
		if err := fstree.WriteContent(w, content); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		_, err := w.Write(padding)
		return err
	}
	for i, entry := range entries {
		if entry.Kind != fstree.Regular {
			entry.Content = fstree.Text(entry.Target)
		}
		if err := record("./"+entry.Path, i+1, fileTypes[entry.Kind]|entry.Mode, modified, entry.Content); err != nil {
			return 0, err
		}
	}
	err = record("TRAILER!!!", 0, 0, 0, fstree.Text(""))
	return length, err
}
