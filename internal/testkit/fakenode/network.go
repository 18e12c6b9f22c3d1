package fakenode

import "hyperpack/internal/node/machine"

// NetworkFile is there while the fake kernel has a part of the pod network. A test writes it, as an agent would.
func NetworkFile(part machine.NetworkPart) string { return "/run/hyperkube/kernel/" + string(part) }

func (k kernel) HasNetwork(part machine.NetworkPart) bool { return k.Exists(NetworkFile(part)) }

func (k kernel) RemoveNetwork(part machine.NetworkPart) error {
	defer k.enter()()
	if err := k.Change("remove", string(part)); err != nil {
		return err
	}
	return k.Remove(NetworkFile(part))
}

func (k kernel) DeleteDevice(name string) error {
	defer k.enter()()
	if err := k.Change("delete the device", name); err != nil {
		return err
	}
	k.Delete("/sys/class/net/" + name)
	return nil
}
