package state

import "testing"

func TestTheRecordsOfAMoveAndOfHealingAreReadWhole(t *testing.T) {
	readWhole(t, "format1-address.json", AddressFile)
	readWhole(t, "format1-moved.json", MoveFile)
	readWhole(t, "format1-member-healing.json", MemberFile)
	readWhole(t, "format1-balancer-restored.json", BalancerFile)
}
