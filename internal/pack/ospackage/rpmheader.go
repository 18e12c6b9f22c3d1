package ospackage

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// rpmTag is a key of an rpm header, as in rpm's include/rpm/rpmtag.h.
type rpmTag uint32

// The tags of the signature header.
const (
	sigRegion      rpmTag = 62
	sigSHA256      rpmTag = 273
	sigSize        rpmTag = 1000
	sigPayloadSize rpmTag = 1007
)

// The tags of the main header.
const (
	tagRegion            rpmTag = 63
	tagLocales           rpmTag = 100
	tagName              rpmTag = 1000
	tagVersion           rpmTag = 1001
	tagRelease           rpmTag = 1002
	tagSummary           rpmTag = 1004
	tagDescription       rpmTag = 1005
	tagBuildTime         rpmTag = 1006
	tagBuildHost         rpmTag = 1007
	tagSize              rpmTag = 1009
	tagLicense           rpmTag = 1014
	tagGroup             rpmTag = 1016
	tagOS                rpmTag = 1021
	tagArch              rpmTag = 1022
	tagPostIn            rpmTag = 1024
	tagPreUn             rpmTag = 1025
	tagPostUn            rpmTag = 1026
	tagFileSizes         rpmTag = 1028
	tagFileModes         rpmTag = 1030
	tagFileRDevs         rpmTag = 1033
	tagFileMTimes        rpmTag = 1034
	tagFileDigests       rpmTag = 1035
	tagFileLinkTos       rpmTag = 1036
	tagFileFlags         rpmTag = 1037
	tagFileUserName      rpmTag = 1039
	tagFileGroupName     rpmTag = 1040
	tagSourceRPM         rpmTag = 1044
	tagFileVerifyFlags   rpmTag = 1045
	tagPostInProg        rpmTag = 1086
	tagPreUnProg         rpmTag = 1087
	tagPostUnProg        rpmTag = 1088
	tagFileDevices       rpmTag = 1095
	tagFileInodes        rpmTag = 1096
	tagFileLangs         rpmTag = 1097
	tagDirIndexes        rpmTag = 1116
	tagBaseNames         rpmTag = 1117
	tagDirNames          rpmTag = 1118
	tagPayloadFormat     rpmTag = 1124
	tagPayloadCompressor rpmTag = 1125
	tagFileDigestAlgo    rpmTag = 5011
	tagPayloadDigest     rpmTag = 5092
	tagPayloadDigestAlgo rpmTag = 5093
)

// rpmRelationTags are the three parallel lists that make up one kind of relation.
type rpmRelationTags struct{ names, flags, versions rpmTag }

var (
	tagsProvides   = rpmRelationTags{1047, 1112, 1113}
	tagsRequires   = rpmRelationTags{1049, 1048, 1050}
	tagsConflicts  = rpmRelationTags{1054, 1053, 1055}
	tagsRecommends = rpmRelationTags{5046, 5048, 5047}
)

// The flags of a relation.
const (
	senseAny     = 0
	senseEqual   = 1 << 3
	senseScripts = 1<<8 | 1<<10 | 1<<11 | 1<<12 // The interpreter of %post, %preun and %postun.
	senseFeature = 1<<24 | 1<<1 | senseEqual    // A feature of rpm itself.
)

// The types of a value.
const (
	typeInt16       = 3
	typeInt32       = 4
	typeString      = 6
	typeBinary      = 7
	typeStringArray = 8
	typeI18NString  = 9
)

type rpmValue struct {
	kind, count uint32
	data        []byte
}

// rpmHeader is rpm's table of tagged values.
type rpmHeader map[rpmTag]rpmValue

// add appends one element to a tag's value.
func (h rpmHeader) add(tag rpmTag, kind uint32, element []byte) {
	h[tag] = rpmValue{kind, h[tag].count + 1, append(h[tag].data, element...)}
}

func (h rpmHeader) setString(tag rpmTag, text string) { h.add(tag, typeString, []byte(text+"\x00")) }
func (h rpmHeader) setText(tag rpmTag, text string)   { h.add(tag, typeI18NString, []byte(text+"\x00")) }
func (h rpmHeader) addString(tag rpmTag, text string) {
	h.add(tag, typeStringArray, []byte(text+"\x00"))
}

func (h rpmHeader) addInt16(tag rpmTag, number int64) {
	h.add(tag, typeInt16, binary.BigEndian.AppendUint16(nil, uint16(number)))
}

func (h rpmHeader) addInt32(tag rpmTag, number int64) {
	h.add(tag, typeInt32, binary.BigEndian.AppendUint32(nil, uint32(number)))
}

func (h rpmHeader) addRelation(tags rpmRelationTags, name string, flags int64, version string) {
	h.addString(tags.names, name)
	h.addInt32(tags.flags, flags)
	h.addString(tags.versions, version)
}

// encode returns the header as one immutable region: an index sorted by tag, then the values.
func (h rpmHeader) encode(region rpmTag) []byte {
	words := func(values ...uint32) []byte {
		data, _ := binary.Append(nil, binary.BigEndian, values)
		return data
	}
	var entries, store []byte
	for _, tag := range slices.Sorted(maps.Keys(h)) {
		value := h[tag]
		switch value.kind {
		case typeInt16:
			store = pad(store, 2)
		case typeInt32:
			store = pad(store, 4)
		}
		entries = append(entries, words(uint32(tag), value.kind, uint32(len(store)), value.count)...)
		store = append(store, value.data...)
	}
	// The region's entry comes first, and points to a trailer that gives the index's length, negated.
	const magic, entrySize = 0x8eade801, 16
	count, end := uint32(len(h)+1), uint32(len(store))
	return slices.Concat(
		words(magic, 0, count, end+entrySize), words(uint32(region), typeBinary, end, entrySize), entries,
		store, words(uint32(region), typeBinary, -(count*entrySize), entrySize))
}

// pad lengthens data with zeros to a multiple of size, which is a power of two.
func pad(data []byte, size int) []byte { return append(data, make([]byte, -len(data)&(size-1))...) }

// rpmLead returns the 96 bytes that mark a file as a binary rpm of format 3 for Linux.
func rpmLead(title string) []byte {
	title = (title + strings.Repeat("\x00", 65))[:65]
	return []byte("\xed\xab\xee\xdb\x03\x00\x00\x00\x00\x01" + title + "\x00\x00\x01\x00\x05" + strings.Repeat("\x00", 16))
}
