package feature

import "testing"

func TestTheReleasedVersionsAnswersAreUnderstood(t *testing.T) {
	listed := Parse("members\nscheduled-backups\nencrypted-secrets\ncarried-runtime\n")
	if !listed[Members] || !listed[ScheduledBackups] || !listed[EncryptedSecrets] || !listed[BundledRuntime] || listed[HeadStart] {
		t.Errorf("the list is read as %v", listed)
	}
	const offer = "offer --head-start"
	if dryRun := Parse("write /etc/members\n" + offer + "\n"); !dryRun[HeadStart] || dryRun[Members] || Offer(HeadStart) != offer {
		t.Errorf("the dry run is read as %v", dryRun)
	}
}
