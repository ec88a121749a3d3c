package jobs

import (
	"context"
	"time"

	"github.com/gatehouse/gatehouse/internal/chore"
	"github.com/gatehouse/gatehouse/internal/db"
)

const (
	// minPromotePause is how finely due times are followed. Jobs that are spread over time then start
	// a few at a time, and not in a burst each pollInterval.
	minPromotePause = 50 * time.Millisecond

	// Nothing is rescued for this long after an outage of the database, which no holder could renew
	// through. A process that has just started can't know if there was one, and waits a little too.
	outageGrace, startGrace = 10 * time.Second, 2 * time.Second
	// A longer gap between two sweeps counts as an outage.
	longestGap = 5 * pollInterval
)

// sweep makes due jobs ready and rescues abandoned ones, until ctx ends.
func (p *Pool) sweep(ctx context.Context) {
	rescueFrom := time.Now().Add(startGrace)
	var last db.Micros // the database's clock at the last sweep
	chore.Repeat(ctx, "looking for due and abandoned jobs", minPromotePause, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		var now db.Micros
		err := p.promoteUntil(ctx, time.Now().Add(pollInterval))
		if err == nil {
			now, err = p.undoClockJump(ctx)
		}
		if err != nil {
			chore.Sleep(ctx, pollInterval)
			return err
		}
		// Those steps write, so a gap means that the database was away or read-only, that its clock has
		// jumped, or that this process was paused and can't tell.
		if gap := now.Sub(last); last != 0 && gap.Abs() > longestGap {
			rescueFrom = time.Now().Add(outageGrace)
		}
		if last = now; time.Now().Before(rescueFrom) {
			return nil
		}
		return p.rescue(ctx, now)
	})
}

// undoClockJump finds the jobs that were scheduled at a time that has not come yet, and starts their
// delays again from now. It returns the database's time.
func (p *Pool) undoClockJump(ctx context.Context) (now db.Micros, err error) {
	err = p.DB.Transact(ctx, func(tx *db.Tx) error {
		if err := tx.Get(ctx, &now, "SELECT "+tx.Clock()); err != nil {
			return err
		}
		return tx.Queue(ctx, "UPDATE jobs SET due_at = due_at - scheduled_at + $1, scheduled_at = $1 WHERE "+
			unlocked(tx, "scheduled_at > $2"), int64(now), int64(now.Add(longestGap)))
	})
	return now, err
}

// unlocked returns the condition that a job meets another, and that no transaction has locked it.
func unlocked(tx *db.Tx, condition string) string {
	if !tx.Postgres() {
		return condition
	}
	// The planner can't turn an array into a join over the whole table.
	return "id = ANY (ARRAY(SELECT id FROM jobs WHERE " + condition + tx.SkipLocked() + "))"
}

// promoteUntil makes jobs ready as they come due, until a time.
func (p *Pool) promoteUntil(ctx context.Context, end time.Time) error {
	for {
		untilNext, err := p.promote(ctx)
		if err != nil {
			return err
		}
		pause := min(max(untilNext, minPromotePause), time.Until(end))
		if !chore.Sleep(ctx, pause) || !time.Now().Before(end) {
			return ctx.Err()
		}
	}
}

// promote makes the due jobs ready, and returns when to look again.
func (p *Pool) promote(ctx context.Context) (untilNext time.Duration, err error) {
	const scheduled = isScheduled + " AND pool = $1"
	var micros int64
	err = p.DB.Transact(ctx, func(tx *db.Tx) error {
		// The subquery reads the clock once. Only then can the index find the due rows.
		isDue := unlocked(tx, scheduled+" AND due_at <= (SELECT "+tx.Clock()+")")
		promoted, err := tx.Exec(ctx, "UPDATE jobs SET state = 'ready' WHERE "+isDue, p.Name)
		if err != nil {
			return err
		}
		if promoted > 0 {
			tx.AfterCommit(p.Wake)
		}
		const next = "(SELECT due_at FROM jobs WHERE " + scheduled + " ORDER BY due_at LIMIT 1)"
		return tx.Get(ctx, &micros, "SELECT coalesce("+next+" - "+tx.Clock()+", $2)", p.Name, pollInterval.Microseconds())
	})
	return time.Duration(micros) * time.Microsecond, err
}

// rescue takes over each job whose lease has run out, and ends its attempt as failed. The lease must also
// have run out by the time that the sweep has checked, since the clock may have jumped after that.
func (p *Pool) rescue(ctx context.Context, checked db.Micros) error {
	expired := p.leases.Expired() + " AND " + p.leases.expiredAt("$3")
	for {
		job := &Job{}
		lease, err := p.leases.AcquireWith(NewHolder(), func(holder string) (string, error) {
			err := p.DB.Transact(ctx, func(tx *db.Tx) error {
				return tx.Get(ctx, job, "UPDATE jobs SET holder = $2, lease_until = "+p.leases.End()+
					" WHERE id = (SELECT id FROM jobs WHERE "+isRunning+" AND pool = $1 AND "+expired+
					" LIMIT 1"+tx.SkipLocked()+") RETURNING "+jobColumns, p.Name, holder, int64(checked))
			})
			return job.id(), err
		})
		if lease == nil {
			return db.OrIfMissing(err, nil)
		}
		job.Lease = lease
		p.fail(ctx, job)
		lease.Stop()
	}
}
