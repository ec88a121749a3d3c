//go:build ops

package audit_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestEachChangeHasOneEventThroughFiftyKills(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, settings db.Settings) {
		first, _ := testbed.Start(t, settings, trusted)
		l, replicas := newLedger(t, settings, first), []*testbed.Gatehouse{first}
		if settings.Postgres() {
			replicas = append(replicas, testbed.Serve(t, first.Env))
		}
		var log strings.Builder
		for kill := range 50 {
			victim := kill % len(replicas)
			var answers atomic.Int64
			var callers sync.WaitGroup
			for i := range 8 {
				g := replicas[i%len(replicas)]
				callers.Go(func() {
					// The kill comes while the other callers are wherever they happen to be.
					for !replicas[victim].Exited() && l.change(g) == "ok" {
						if answers.Add(1) == int64(4+kill%13) {
							replicas[victim].Signal(syscall.SIGKILL)
						}
					}
				})
			}
			callers.Wait()
			if status := replicas[victim].Wait(); status != -1 {
				t.Fatalf("the server ended by itself, with status %d", status)
			}
			log.WriteString(replicas[victim].Stdout.String() + "\n")
			replicas[victim] = testbed.Serve(t, first.Env)
		}

		// Otherwise a replica's sweep could deadlock with the update below.
		for _, g := range replicas {
			g.Stop(syscall.SIGTERM)
			log.WriteString(g.Stdout.String())
		}
		t.Logf("%d calls, and %d events left in audit_pending", l.calls.Load(), count(t, l.db, "audit_pending"))
		execute(t, l.db, "UPDATE audit_pending SET due = 0")
		testbed.Serve(t, first.Env) // it sweeps as it starts
		l.balance(first.Env, "--log", write(t, log.String()))
	})
}

func TestEachEndedBuildHasOneOutcomeThroughKills(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, settings db.Settings) {
		g, _ := testbed.Start(t, settings, nil)
		database := testbed.Open(t, settings)
		for kill := range 12 {
			var answers atomic.Int64
			together(4, func() {
				// The kill comes while earlier builds are queued, running or ending.
				for !g.Exited() {
					_, err := g.As("alice").Send(http.MethodPost, "/gatehouse.v1.DeploymentService/SubmitDeployment",
						strings.NewReader(site))
					if err == nil && answers.Add(1) == int64(4+kill) {
						g.Signal(syscall.SIGKILL)
					}
				}
			})
			// Instead of waiting for what the crash left to come due.
			execute(t, database, "UPDATE jobs SET lease_until = 0")
			execute(t, database, "UPDATE audit_pending SET due = 0")
			g = testbed.Serve(t, g.Env)
		}
		testbed.Eventually(t, "every build to end", func() bool {
			return count(t, database, "builds WHERE finished_at = 0") == 0 && count(t, database, "audit_pending") == 0
		})

		outcomes, results := map[string]int{}, map[string]int{}
		for _, event := range testbed.Events(t, database) {
			if event.Action == "build_finished" {
				outcomes[event.Build]++
				results[event.Result]++
			}
		}
		var builds []string
		testbed.Check(t, database.Select(t.Context(), &builds, "SELECT id FROM builds"))
		for _, build := range builds {
			if outcomes[build] != 1 {
				t.Errorf("build %s has %d outcomes", build, outcomes[build])
			}
		}
		if len(outcomes) != len(builds) || results[audit.ResultSuccess] == 0 {
			t.Errorf("%d builds have outcomes for %d, with the results %v", len(builds), len(outcomes), results)
		}
		t.Log(results)
		testbed.MustRun(t, g.Env, "audit", "verify")
	})
}
