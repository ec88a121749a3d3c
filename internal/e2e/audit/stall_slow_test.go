//go:build ops

package audit_test

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// In these tests a stall ends only after the calls have, so a call that waited for it would never end.

func (l *ledger) mustChange(g *testbed.Gatehouse, callers, times int) {
	together(callers, func() {
		for range times {
			if code := l.change(g); code != "ok" {
				l.t.Errorf("a change ended with %s", code)
			}
		}
	})
}

func TestALockedEventsTableFailsNoCall(t *testing.T) {
	t.Parallel()
	for name, poolSize := range map[string]string{"a large pool": "16", "a pool of two": "2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := testbed.PostgreSQL(t)
			g, _ := testbed.Start(t, settings, trusted.With(testbed.Env{"GATEHOUSE_DATABASE_POOL_SIZE": poolSize}))
			l := newLedger(t, settings, g)
			testbed.Check(t, l.db.Transact(t.Context(), func(tx *db.Tx) error {
				if _, err := tx.Exec(t.Context(), "SET LOCAL idle_in_transaction_session_timeout = 0; LOCK TABLE audit_events"); err != nil {
					return err
				}
				l.mustChange(g, 10, 4)
				g.As("bob").Call(t, "DeploymentService/GetDeployment",
					`{"deploymentId": %q}`, l.deployment).Expect(t, "permission_denied")
				testbed.Eventually(t, "lines without a sequence number", func() bool {
					return strings.Count(g.Stdout.String(), `"msg":"audit","id"`) >= 41
				})
				return nil
			}))
			testbed.Eventually(t, "the same lines with their sequence numbers", func() bool {
				return strings.Count(g.Stdout.String(), `"seq":`) == 42
			})
			l.balance(g.Env, "--log", write(t, g.Stdout.String()))
		})
	}
}

func TestAChainThatRefusesWritesFailsNoCall(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, settings db.Settings) {
		g, _ := testbed.Start(t, settings, trusted.With(testbed.Env{"GATEHOUSE_DATABASE_POOL_SIZE": "2"}))
		l := newLedger(t, settings, g)
		refuse, mend := "BEGIN SELECT RAISE(ABORT, 'refused'); END", "DROP TRIGGER refusing"
		if settings.Postgres() {
			execute(t, l.db, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END'")
			refuse, mend = "EXECUTE FUNCTION refuse()", mend+" ON audit_events"
		}
		execute(t, l.db, "CREATE TRIGGER refusing BEFORE INSERT ON audit_events FOR EACH ROW "+refuse)
		l.mustChange(g, 16, 3)
		execute(t, l.db, mend)
		l.mustChange(g, 16, 3)
		if results := l.balance(g.Env); results[audit.ResultSuccess] != 96 {
			t.Errorf("96 changes have the events %v", results)
		}
	})
}

func TestTheChainCatchesUpWhenTheDatabaseIsBack(t *testing.T) {
	t.Parallel()
	postgres := testbed.StartPostgres(t)
	settings := postgres.NewDatabase(t)
	g, _ := testbed.Start(t, settings, trusted)
	l := newLedger(t, settings, g)
	l.mustChange(g, 2, 2)

	postgres.Stop()
	together(20, func() {
		if code := l.change(g); code != "unavailable" {
			t.Errorf("without a database, a change ended with %s", code)
		}
	})
	postgres.Start(t)
	l.db = testbed.Open(t, settings)
	testbed.Eventually(t, "each call's event", func() bool { return count(t, l.db, "audit_events") >= 25 })
	if results := l.balance(g.Env); results[audit.ResultSuccess] != 4 ||
		results[audit.ResultError]+results[audit.ResultDenied] != 20 {
		t.Errorf("the events are %v", results)
	}
}

func TestAStdoutThatIsBlockedOrClosedFailsNoCall(t *testing.T) {
	t.Parallel()
	settings, panel := testbed.SQLite(t), testbed.StartPanel(t)
	unread, stdout, err := os.Pipe()
	testbed.Check(t, err)
	defer stdout.Close()
	g := testbed.Serve(t, testbed.EnvFor(settings).With(panel.Env()).With(trusted), func(cmd *exec.Cmd) { cmd.Stdout = stdout })
	l := newLedger(t, settings, g)
	l.mustChange(g, 8, 40) // twice what a pipe holds
	l.balance(g.Env)

	testbed.Check(t, unread.Close())
	l.mustChange(g, 1, 2)
	if status := g.Stop(syscall.SIGTERM); status != 0 || l.balance(g.Env)[audit.ResultSuccess] != 322 {
		t.Errorf("the server ended with status %d, or without every event", status)
	}
}

func TestACallerWhoHangsUpStillHasAnEvent(t *testing.T) {
	t.Parallel()
	settings := testbed.SQLite(t)
	g, panel := testbed.Start(t, settings, trusted)
	l := newLedger(t, settings, g)
	ctx, hangUp := context.WithCancel(t.Context())
	gone := make(chan struct{})
	panel.Decide(func(question *pb.Question) *pb.Answer {
		hangUp()
		<-gone
		return testbed.OwnersOnly(question)
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.URL+"/gatehouse.v1.DeploymentService/UpdateDeployment",
		strings.NewReader(`{"deploymentId": "`+l.deployment+`", "name": "call-1"}`))
	testbed.Check(t, err)
	if _, err := g.As("alice").With("Content-Type", "application/json").With("X-Request-Id",
		"call-1").Do(request); err == nil { //nolint:bodyclose // there is no answer
		t.Error("the call was answered")
	}
	close(gone)
	testbed.Eventually(t, "the event", func() bool { return count(t, l.db, "audit_events") == 2 })
	l.balance(g.Env)
}
