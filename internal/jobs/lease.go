package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gatehouse/gatehouse/internal/chore"
	"github.com/gatehouse/gatehouse/internal/db"
)

// ErrLeaseLost says that a lease has passed to someone else, or may be about to.
var ErrLeaseLost = errors.New("the lease could not be renewed in time")

// Leases describes a table whose rows are held by one process at a time. The table has two
// columns for that: holder, a text that is empty while the row is free, and lease_until.
//
// Only the database's clock sets and judges lease_until, so replicas need not agree on the time.
// A holder measures how long ago it last renewed on its own monotonic clock.
type Leases struct {
	DB    *db.DB
	Table string
	// KeyColumn is the text column that identifies a row.
	KeyColumn string
	// Term is how long a lease lasts after its last renewal. All replicas must use the same.
	Term time.Duration
}

// End returns an SQL expression for the lease_until of a lease that starts or is renewed now.
func (l Leases) End() string { return fmt.Sprintf("(%s + %d)", l.DB.Clock(), l.Term.Microseconds()) }

// Expired returns the SQL condition that a row has a holder whose lease has run out. A lease that
// ends more than two terms from now counts too: a wrong clock wrote it, and waiting for it could
// take days.
func (l Leases) Expired() string { return l.expiredAt(l.DB.Clock()) }

// expiredAt is Expired at the time that an SQL expression gives.
func (l Leases) expiredAt(clock string) string {
	return fmt.Sprintf("(holder <> '' AND lease_until - %s NOT BETWEEN 0 AND %d)", clock, 2*l.Term.Microseconds())
}

// TryAcquire takes a row that is free or expired. It returns nil if the row is held or missing.
func (l Leases) TryAcquire(ctx context.Context, key string) (*Lease, error) {
	return l.AcquireWith(NewHolder(), func(holder string) (string, error) {
		taken, err := l.DB.Exec(ctx, "UPDATE "+l.Table+" SET holder = $2, lease_until = "+l.End()+
			" WHERE "+l.KeyColumn+" = $1 AND (holder = '' OR "+l.Expired()+")", key, holder)
		if taken == 0 {
			return "", err
		}
		return key, err
	})
}

// NewHolder returns a name for one holder of one lease.
func NewHolder() string { return rand.Text() }

// AcquireWith is for callers with a rule of their own about who may take which row. take must
// commit holder and End to one row and return its key, or return "" if it took none, in which case
// the Lease is nil.
func (l Leases) AcquireWith(holder string, take func(holder string) (key string, err error)) (*Lease, error) {
	asked := time.Now()
	key, err := take(holder)
	if err != nil || key == "" {
		return nil, err
	}
	renewing, stop := context.WithCancel(context.Background())
	lease := &Lease{
		Key: key, Holder: holder, leases: l, stop: stop,
		heartbeats: make(chan time.Time, 1), lost: make(chan struct{}),
	}
	lease.renewedAt.Store(&asked)
	go lease.keepRenewing(renewing)
	return lease, nil
}

// A Lease is the right to work on one row. It renews itself until Stop or Release, one of which
// the holder must call, and it keeps trying through an outage of the database.
//
// A process can be paused at any moment, so having a Lease proves nothing by itself. Make each
// write to the database conditional on Holder, and call Check before an effect outside it.
type Lease struct {
	Key, Holder string

	leases     Leases
	stop       context.CancelFunc
	renewedAt  atomic.Pointer[time.Time] // when the last renewal that succeeded was sent
	heartbeats chan time.Time
	lost       chan struct{}
}

func (l *Lease) keepRenewing(ctx context.Context) {
	table := l.leases
	renew := "UPDATE " + table.Table + " SET lease_until = " + table.End() + l.whileHeld()
	for chore.Sleep(ctx, min(table.Term/8, time.Second)) {
		asked := time.Now()
		// Canceling a statement costs its connection, so Stop lets this one finish.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(table.Term/2, 5*time.Second))
		held, err := table.DB.Exec(attempt, renew, l.Key, l.Holder)
		cancel()
		if err != nil {
			continue
		}
		if held == 0 {
			close(l.lost)
			return
		}
		l.renewedAt.Store(&asked)
		select {
		case <-l.heartbeats: // the newer time replaces one that nobody read
		default:
		}
		l.heartbeats <- asked
	}
}

func (l *Lease) whileHeld() string { return " WHERE " + l.leases.KeyColumn + " = $1 AND holder = $2" }

// Check returns ErrLeaseLost unless at least half of the term is certainly left. That half is the
// time for what the holder sends now to arrive before anyone else can take the row.
func (l *Lease) Check() error {
	select {
	case <-l.lost:
		return ErrLeaseLost
	default:
	}
	if time.Since(*l.renewedAt.Load()) >= l.leases.Term/2 {
		return ErrLeaseLost
	}
	return nil
}

// Heartbeats delivers the time at which the latest successful renewal was sent. The lease lasts
// for at least a term from then.
func (l *Lease) Heartbeats() <-chan time.Time { return l.heartbeats }

// Lost is closed once a renewal finds that the row no longer names this holder.
func (l *Lease) Lost() <-chan struct{} { return l.lost }

// Stop ends the renewals and leaves the row alone, for a holder that frees it with a statement of
// its own or wants it to expire. It may be called more than once.
func (l *Lease) Stop() { l.stop() }

// Release stops the lease and frees its row. It returns ErrLeaseLost if someone else had taken it.
func (l *Lease) Release(ctx context.Context) error {
	l.Stop()
	return l.change(ctx, l.leases.DB, "UPDATE "+l.leases.Table+" SET holder = ''")
}

// change runs a statement on the lease's row, unless that has another holder by now.
func (l *Lease) change(ctx context.Context, q db.Querier, statement string, args ...any) error {
	return db.ExecOrFail(ctx, q, ErrLeaseLost, statement+l.whileHeld(), append([]any{l.Key, l.Holder}, args...)...)
}
