package jobs_test

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/jobs"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// openWithClock opens a database whose clock a test can set ahead. Its sessions find another clock_timestamp first.
func openWithClock(t *testing.T) (database *db.DB, setAhead func(time.Duration)) {
	settings := testbed.PostgreSQL(t)
	settings.DatabaseURL += "&search_path=" + url.QueryEscape("public,pg_catalog")
	testbed.Exec(t, testbed.Open(t, settings), `CREATE TABLE skew AS SELECT interval '0' AS ahead;
		CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
		AS 'SELECT pg_catalog.clock_timestamp() + ahead FROM skew'`)
	database = testbed.Open(t, settings)
	return database, func(ahead time.Duration) {
		testbed.Exec(t, database, fmt.Sprintf("UPDATE skew SET ahead = '%f seconds'", ahead.Seconds()))
	}
}

func TestAJobThatAWrongClockScheduledWaitsOnlyForItsDelay(t *testing.T) {
	t.Parallel()
	database, setAhead := openWithClock(t)
	pool := newPool(database, 0, jobs.Handler{})
	setAhead(24 * time.Hour)
	for subject, delay := range map[string]time.Duration{"soon": time.Second, "later": time.Hour} {
		spec := jobs.Spec{Kind: "test", Subject: subject, Priority: jobs.Normal, Delay: delay}
		testbed.Check(t, pool.Put(t.Context(), database, spec))
	}
	setAhead(0)
	run(t, pool)
	testbed.Eventually(t, "the job", func() bool { return claimAll(t, pool) == "soon" })
	const inAnHour = " BETWEEN 3500000000 AND 3600000000"
	equal(t, testbed.Count(t, database, "jobs WHERE due_at - "+database.Clock()+inAnHour), 1)
}

func TestAJumpOfTheClockEndsNoLease(t *testing.T) {
	t.Parallel()
	database, setAhead := openWithClock(t)
	pool := newPool(database, 0, jobs.Handler{MaxAttempts: 9})
	put(t, pool, jobs.Normal, "held")
	equal(t, claimAll(t, pool), "held") // and never renewed, so any rescue would take it
	run(t, pool)
	awaitSweeps := func(count int) {
		for range count { // each moves one job back
			testbed.Exec(t, database, `INSERT INTO jobs (id, pool, kind, subject, owner, priority, state, due_at, scheduled_at)
				VALUES ('mark', '', '', '', '', 1, 'ready', 9e17, 9e17) ON CONFLICT (id) DO UPDATE SET scheduled_at = 9e17`)
			testbed.Eventually(t, "a sweep", func() bool { return testbed.Count(t, database, "jobs WHERE scheduled_at = 9e17") == 0 })
		}
	}
	awaitSweeps(2)
	setAhead(24 * time.Hour)
	jumped := time.Now()
	awaitSweeps(3)
	if held := testbed.Count(t, database, "jobs WHERE state = 'running'"); held == 0 && time.Since(jumped) < 10*time.Second {
		t.Error("the job was rescued before its holder had time to renew")
	}
}

func TestAJumpOfTheClockInTheMiddleOfASweepEndsNoLease(t *testing.T) {
	t.Parallel()
	database, setAhead := openWithClock(t)
	pool := newPool(database, 0, jobs.Handler{MaxAttempts: 9})
	put(t, pool, jobs.Normal, "held")
	equal(t, claimAll(t, pool), "held")
	checked := db.Now()
	for _, jump := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		setAhead(jump)
		testbed.Check(t, pool.Rescue(t.Context(), checked))
		equal(t, testbed.Count(t, database, "jobs WHERE state = 'running'"), 1)
	}
}
