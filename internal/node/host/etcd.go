package host

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"hyperpack/internal/node/machine"
)

// etcd speaks etcd's own gRPC API. Its client library would wait for a member that is down, and
// retry, where our callers want to know at once.
type etcd machine.EtcdAccess

func (e etcd) call(do func(*grpc.ClientConn) error) error {
	pair, err := tls.X509KeyPair(e.Cert, e.Key)
	if err != nil {
		return machine.Permanent(fmt.Errorf("the client's certificate for etcd: %w", err))
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(e.CA)
	connection, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(e.URL, "https://"),
		grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer connection.Close()
	err = do(connection)
	if answer, fromEtcd := status.FromError(err); err != nil && fromEtcd {
		return fmt.Errorf("etcd at %s: %s", e.URL, strings.TrimPrefix(answer.Message(), "etcdserver: "))
	}
	return err
}

func first(urls []string) string {
	if len(urls) == 0 {
		return ""
	}
	return urls[0]
}

func member(m *pb.Member) machine.EtcdMember {
	return machine.EtcdMember{
		ID: m.GetID(), Name: m.GetName(), Learner: m.GetIsLearner(),
		PeerURL: first(m.GetPeerURLs()), ClientURL: first(m.GetClientURLs()),
	}
}

func (e etcd) Status(ctx context.Context) (found machine.EtcdStatus, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		s, err := pb.NewMaintenanceClient(connection).Status(ctx, &pb.StatusRequest{})
		found = machine.EtcdStatus{
			ID: s.GetHeader().GetMemberId(), Leader: s.GetLeader(),
			Version: s.GetVersion(), Revision: s.GetHeader().GetRevision(),
			Size: s.GetDbSize(), InUse: s.GetDbSizeInUse(), Quota: s.GetDbSizeQuota(),
			Errors: s.GetErrors(),
		}
		return err
	})
	return found, err
}

func (e etcd) Members(ctx context.Context) (members []machine.EtcdMember, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		list, err := pb.NewClusterClient(connection).MemberList(ctx, &pb.MemberListRequest{})
		for _, each := range list.GetMembers() {
			members = append(members, member(each))
		}
		return err
	})
	return members, err
}

func (e etcd) AddLearner(ctx context.Context, peerURL string) (added machine.EtcdMember, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		request := &pb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: true}
		response, err := pb.NewClusterClient(connection).MemberAdd(ctx, request)
		added = member(response.GetMember())
		return err
	})
	return added, err
}

func (e etcd) Promote(ctx context.Context, id uint64) error {
	return e.call(func(connection *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(connection).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: id})
		return err
	})
}

func (e etcd) Remove(ctx context.Context, id uint64) error {
	return e.call(func(connection *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(connection).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: id})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrMemberNotFound) {
			return nil
		}
		return err
	})
}

func (e etcd) SetPeerURL(ctx context.Context, id uint64, peerURL string) error {
	return e.call(func(connection *grpc.ClientConn) error {
		request := &pb.MemberUpdateRequest{ID: id, PeerURLs: []string{peerURL}}
		_, err := pb.NewClusterClient(connection).MemberUpdate(ctx, request)
		return err
	})
}

func (e etcd) MoveLeader(ctx context.Context, to uint64) error {
	return e.call(func(connection *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(connection).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: to})
		return err
	})
}

func (e etcd) TryWrite(ctx context.Context) error {
	return e.call(func(connection *grpc.ClientConn) error {
		kv, key := pb.NewKVClient(connection), []byte("hyperkube_write_check")
		_, err := kv.Put(ctx, &pb.PutRequest{Key: key})
		if err == nil {
			_, err = kv.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: key})
		}
		return err
	})
}

func (e etcd) Compact(ctx context.Context, revision int64) error {
	return e.call(func(connection *grpc.ClientConn) error {
		_, err := pb.NewKVClient(connection).Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
			return nil
		}
		return err
	})
}

func (e etcd) Defragment(ctx context.Context) error {
	return e.call(func(connection *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(connection).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

func (e etcd) Hash(ctx context.Context, revision int64) (hash machine.EtcdHash, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		found, err := pb.NewMaintenanceClient(connection).HashKV(ctx, &pb.HashKVRequest{Revision: revision})
		hash = machine.EtcdHash{Hash: found.GetHash(), Compacted: found.GetCompactRevision()}
		return err
	})
	return hash, err
}

func (e etcd) DisarmNoSpace(ctx context.Context) error { return e.disarm(ctx, pb.AlarmType_NOSPACE) }

func (e etcd) DisarmCorrupt(ctx context.Context) error { return e.disarm(ctx, pb.AlarmType_CORRUPT) }

func (e etcd) disarm(ctx context.Context, kind pb.AlarmType) error {
	return e.call(func(connection *grpc.ClientConn) error {
		client := pb.NewMaintenanceClient(connection)
		raised, err := client.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: kind})
		for _, alarm := range raised.GetAlarms() {
			request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, Alarm: kind, MemberID: alarm.GetMemberID()}
			if _, err := client.Alarm(ctx, request); err != nil {
				return err
			}
		}
		return err
	})
}

// Get returns a key's value in this member's own copy, or nil.
func (e etcd) Get(ctx context.Context, key string) (value []byte, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		found, err := pb.NewKVClient(connection).Range(ctx, &pb.RangeRequest{Key: []byte(key), Serializable: true})
		for _, pair := range found.GetKvs() {
			value = pair.Value
		}
		return err
	})
	return value, err
}

func (e etcd) Snapshot(ctx context.Context, to io.Writer) error {
	return e.call(func(connection *grpc.ClientConn) error {
		stream, err := pb.NewMaintenanceClient(connection).Snapshot(ctx, &pb.SnapshotRequest{})
		for err == nil {
			var part *pb.SnapshotResponse
			if part, err = stream.Recv(); err == nil {
				_, err = to.Write(part.GetBlob())
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}
