package verify_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/audittest"
	"github.com/gatehouse/gatehouse/internal/audit/tree"
	"github.com/gatehouse/gatehouse/internal/audit/verify"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// An auditor runs a monitor, which has only the key and the pages of ReadChain.
type auditor struct {
	f       *audittest.Fixture
	monitor verify.Monitor
	printed *testbed.Output
}

func newAuditor(f *audittest.Fixture) *auditor {
	f.Sign()
	a := &auditor{f: f, printed: &testbed.Output{}}
	a.monitor = verify.Monitor{
		Verifier: verify.Verifier{DataDir: f.TempDir(), Key: f.Tree.Key(), Patience: testbed.Patience},
		Events:   a.printed, Once: true, Poll: time.Millisecond, Recheck: time.Hour,
	}
	a.beforeEachPage(func(int) {})
	return a
}

// beforeEachPage has the test act between two pages. They are counted from 0. A server guards its head meanwhile.
func (a *auditor) beforeEachPage(act func(page int)) {
	pages := 0
	a.monitor.ReadChain = func(ctx context.Context, from *pb.ReadChainRequest) (*pb.ReadChainResponse, error) {
		act(pages)
		pages++
		_ = a.f.Trail.Guard(ctx) // which fails if the head is gone
		return a.f.Service().ReadChain(ctx, from)
	}
}

func (a *auditor) run() verify.Report {
	a.f.Helper()
	report, err := a.monitor.Run(a.f.Context())
	a.f.Check(err)
	return report
}

func (a *auditor) expect(problems ...string) {
	a.f.Helper()
	if got := audittest.Brief(a.run()); !slices.Equal(got, problems) {
		a.f.Fatalf("the monitor found %q, want %q", got, problems)
	}
}

// follow runs the monitor without Once, and takes one step before each page. It ends after the last.
func (a *auditor) follow(steps ...func()) []string {
	ctx, stop := context.WithCancel(a.f.Context())
	defer stop()
	a.monitor.Once = false
	a.beforeEachPage(func(page int) {
		if page < len(steps) {
			steps[page]()
		} else if page > len(steps)+8 { // enough to settle, and to walk again
			stop()
		}
	})
	report, err := a.monitor.Run(ctx)
	a.f.Check(err)
	a.monitor.Once = true
	a.beforeEachPage(func(int) {})
	return audittest.Brief(report)
}

func (a *auditor) printedEvents() (events []audit.Event) {
	for line := range strings.Lines(a.printed.String()) {
		var event audit.Event
		a.f.Check(json.Unmarshal([]byte(line), &event))
		events = append(events, event)
	}
	return events
}

func (a *auditor) wantPrinted(want []audit.Event) {
	a.f.Helper()
	if got := a.printedEvents(); !slices.Equal(got, want) {
		a.f.Fatalf("the monitor printed %d events, want %d:\n%.2000s", len(got), len(want), a.printed)
	}
}

func longChain(events int, age func(i int) time.Duration) []audit.Event {
	chain := make([]audit.Event, events)
	for i := range chain {
		chain[i] = audit.Event{Seq: 1, ID: fmt.Sprint(i), Time: audittest.Ago(age(i))}
	}
	return chain
}

func TestTheMonitorPrintsEachEventOnceAcrossPagesAndRuns(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Rewrite(longChain(4100, func(int) time.Duration { return day }))
		a := newAuditor(f)
		a.expect()
		audittest.Refuse(f.Trail, audit.Event{Actor: "zoë", Address: "192.0.2.1", Details: audit.DetailsOf("k", `"`)})
		a.expect()
		a.expect()
		a.wantPrinted(f.Events())
	})
}

func TestTheMonitorFollowsAllThatIsLawful(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Add(3, 400*day)
		a, old := newAuditor(f), f.Events()
		problems := a.follow(
			func() {}, func() { f.Add(2, 0) }, f.Flush, f.Prune, func() { refuse(f) },
			func() { f.Check(f.Tree.RotateKey(f.Context(), false)); f.Flush() },
			func() { hold(f) },
		)
		if report := a.run(); len(problems) > 0 || len(report.Problems) > 0 || report.Anchor != 3 {
			f.Fatalf("it found %q, and then %+v", problems, report)
		}
		a.wantPrinted(append(old, f.Events()...))
	})
}

func TestTheMonitorCatchesWhatHappensWhileItRunsOrIsStopped(t *testing.T) {
	rollBackAll := func(f *audittest.Fixture, keep int) {
		f.CutAfter(f.Events()[keep-1])
		f.Exec("DELETE FROM audit_trees; DELETE FROM audit_tiles")
		f.Flush()
		f.Sign()
	}
	for name, test := range map[string]struct {
		act              func(*audittest.Fixture)
		running, stopped string
	}{
		"a rollback": {func(f *audittest.Fixture) { rollBackAll(f, 2) }, "witness_gone 4", "witness_gone 4"},
		"a fork": {
			func(f *audittest.Fixture) { rollBackAll(f, 2); f.Add(5, 0) }, "broken_link 5", "witness_differs 4",
		},
		"an early pruning": {pruneBehindTheVerifiersBack, "removed_early 1", "removed_early 1"},
		"a gap": {
			func(f *audittest.Fixture) { f.Add(3, 0); f.Exec("DELETE FROM audit_events WHERE seq = 6") },
			"missing 6", "missing 6",
		},
		"an alarm": {
			func(f *audittest.Fixture) {
				forgeries["plant an outbox row"](f, nil)
				f.Check(f.Trail.Sweep(f.Context()))
			}, "alarm 5", "alarm 5",
		},
	} {
		for _, running := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", running: ", running), func(t *testing.T) {
				f := audittest.OnSQLite(t)
				f.Add(4, 10*day)
				a, seen := newAuditor(f), f.Events()
				if !running {
					a.expect()
					test.act(f)
				} else if got := a.follow(func() {}, func() { test.act(f) }); !slices.Contains(got, test.running) {
					t.Fatalf("the running monitor found %q, want %q", got, test.running)
				}
				for range 2 {
					if got := audittest.Brief(a.run()); !slices.Contains(got, test.stopped) {
						t.Fatalf("the monitor found %q, want %q", got, test.stopped)
					}
				}
				if printed := a.printedEvents(); !slices.Equal(printed[:4], seen) || len(printed) > 5 {
					t.Errorf("it printed %s", a.printed)
				}
			})
		}
	}
}

func TestTheMonitorRechecksWhatItHasPrinted(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(3, 0)
	a := newAuditor(f)
	a.monitor.Recheck = time.Nanosecond
	change := func() { f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq = 2") }
	if got := a.follow(func() {}, change); !slices.Equal(got, []string{"changed 2"}) {
		t.Errorf("the monitor found %q", got)
	}
}

func TestTheMonitorJudgesAPruningThatOvertakesIt(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Rewrite(longChain(2100, func(i int) time.Duration { return time.Duration(10+min(i/2000, 1)*400) * day }))
	a := newAuditor(f)
	a.beforeEachPage(func(page int) {
		if page == 1 {
			pruneBehindTheVerifiersBack(f)
		}
	})
	a.expect("removed_early 1")
}

func TestAProblemIsReportedEvenIfTheServerThenGoesAway(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Rewrite(longChain(2100, func(int) time.Duration { return day }))
	a := newAuditor(f)
	f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq = 2")
	a.monitor.Patience = 0
	a.monitor.ReadChain = func(ctx context.Context, from *pb.ReadChainRequest) (*pb.ReadChainResponse, error) {
		if from.GetAfterSeq() > 0 {
			return nil, errors.New("connection refused")
		}
		return f.Service().ReadChain(ctx, from)
	}
	report, err := a.monitor.Run(t.Context())
	if audittest.WantError(t, err, "refused"); !slices.Equal(audittest.Brief(report), []string{"changed 2"}) {
		t.Errorf("it found %v", report.Problems)
	}
	a.wantPrinted(nil)
}

func TestNoCallForAPageOutlivesTheMonitor(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Rewrite(longChain(2100, func(int) time.Duration { return day }))
	a := newAuditor(f)
	a.monitor.Key = nil // which ends the walk at its first page, with the second asked for
	var ended atomic.Bool
	a.monitor.ReadChain = func(ctx context.Context, from *pb.ReadChainRequest) (*pb.ReadChainResponse, error) {
		if from.GetAfterSeq() == 0 {
			return f.Service().ReadChain(ctx, from)
		}
		<-ctx.Done()
		time.Sleep(100 * time.Millisecond)
		ended.Store(true)
		return nil, ctx.Err()
	}
	_, err := a.monitor.Run(t.Context())
	if audittest.WantError(t, err, "give --key"); !ended.Load() {
		t.Error("the call for the second page is still in progress")
	}
}

func TestTheMonitorDatesAPruningByItsEvent(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(1, 10*day)
	f.Crash(audit.Event{
		Origin: audit.OriginSystem, Action: audit.ActionPrune, Time: audittest.Ago(5 * day),
		Details: audit.DetailsOf(audit.DetailThrough, "1"),
	})
	f.Check(f.Trail.Sweep(f.Context()))
	a := newAuditor(f)
	pruneByHand(f)
	a.monitor.Retention = new(audit.Retention(7 * day))
	a.expect("removed_early 1")
}

func TestTheMonitorGoesOnAfterARestore(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Add(2, 0)
		a := newAuditor(f)
		a.expect()
		restore := func() {
			f.CutAfter(f.Events()[1])
			f.Exec("DELETE FROM audit_trees; DELETE FROM audit_tiles")
			f.Flush()
		}
		f.Add(2, 0)
		a.expect()
		restore()
		_, err := f.ImportFile(f.Stdout.String())
		f.Check(err)
		a.expect() // the log has brought every event back
		lost := f.Events()

		restore()
		f.Add(1, 0)
		acceptance := f.Acceptance()
		acceptance.NewTree = true
		_, err = acceptance.Accept(f.Context(), "restored")
		f.Check(err)
		if problems := a.run().Problems; len(problems) == 0 {
			f.Fatal("the operator has accepted a loss for the auditor")
		}
		report, err := a.monitor.Accept(f.Context(), "they told me")
		if err != nil || len(report.Problems) > 0 {
			f.Fatalf("accepting gives %v, %v", report.Problems, err)
		}
		f.Add(1, 0)
		a.expect()
		a.wantPrinted(append(lost, f.Events()[2:]...))
	})
}

func TestWhatIsNoEvidenceIsAnErrorOfTheMonitor(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(2, 0)
	a, stranger := newAuditor(f), newAuditor(audittest.New(t, testbed.SQLite(t)))
	wantError := func(m verify.Monitor, part string) {
		t.Helper()
		report, err := m.Run(t.Context())
		if audittest.WantError(t, err, part); len(report.Problems) > 0 {
			t.Errorf("beside %q, it found %v", part, report.Problems)
		}
	}
	wrongKey, noKey, away, elsewhere := a.monitor, a.monitor, a.monitor, stranger.monitor
	wrongKey.Key, noKey.Key, elsewhere.DataDir = stranger.monitor.Key, nil, a.monitor.DataDir
	away.Patience, away.ReadChain = 0, func(context.Context, *pb.ReadChainRequest) (*pb.ReadChainResponse, error) {
		return nil, connect.NewError(connect.CodeUnavailable, "connection refused")
	}
	wantError(noKey, "give --key")
	for range 2 { // with and without evidence
		wantError(wrongKey, "the key is not this server's")
		wantError(away, "connection refused")
		a.expect()
	}
	wantError(elsewhere, "another installation")

	hash := f.Events()[1].Hash.String()
	for _, name := range []string{verify.MonitorHeadsFile, verify.PositionFile} {
		path := filepath.Join(a.monitor.DataDir, name)
		intact, err := os.ReadFile(path)
		f.Check(err)
		for _, damaged := range []string{"nonsense\n", strings.Replace(string(intact), hash, hash[1:]+"0", 1)} {
			f.Check(os.WriteFile(path, []byte(damaged), 0o600))
			wantError(a.monitor, "the data folder is damaged")
		}
		f.Check(os.WriteFile(path, intact, 0o600))
	}

	second := a.monitor
	a.beforeEachPage(func(int) { wantError(second, "another monitor") })
	a.expect()
	a.wantPrinted(f.Events())
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func TestEventsThatCouldNotBeWrittenComeAgain(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(2, 0)
	a := newAuditor(f)
	broken := a.monitor
	broken.Events = brokenPipe{}
	_, err := broken.Run(t.Context())
	audittest.WantError(t, err, "broken pipe")
	a.expect()
	a.wantPrinted(f.Events())
}

func TestTheMonitorPrintsOnlyWhatAQuorumHasCosigned(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(2, 0)
	a, w := newAuditor(f), audittest.NewWitness(f)
	a.monitor.Policy, a.monitor.Patience = w.Policy, 0
	for cosigned := range 2 {
		report, err := a.monitor.Run(t.Context())
		if audittest.WantError(t, err, "no quorum"); len(report.Problems) > 0 {
			t.Errorf("it found %v", report.Problems)
		}
		a.wantPrinted(f.Events()[:2*cosigned])
		w.Cosign()
		f.Add(2, 0)
	}
	w.Cosign()
	a.expect()
	a.wantPrinted(f.Events())
}

// A server's guard would notice these. The monitor must not depend on that.
func TestTheMonitorNeedsEveryLeafOfTheCheckpoint(t *testing.T) {
	forge := func(f *audittest.Fixture) {
		chain := f.Events()
		chain[1].Actor = forger
		f.Rewrite(chain)
	}
	for name, test := range map[string]struct {
		act     func(f *audittest.Fixture, empty, full string)
		problem bool
	}{
		"the last events are withheld": {func(f *audittest.Fixture, _, _ string) { f.CutAfter(f.Events()[1]) }, true},
		"the tree is said to begin after a forged chain": {func(f *audittest.Fixture, _, full string) {
			forge(f)
			f.Exec("UPDATE audit_trees SET first_seq = 5, last_seq = 8, signed = $1", full)
		}, true},
		"an empty checkpoint is said to follow a forged chain": {func(f *audittest.Fixture, empty, _ string) {
			forge(f)
			f.Exec("UPDATE audit_trees SET first_seq = 5, last_seq = 4, signed = $1", empty)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := audittest.OnSQLite(t)
			checkpoint := func() string {
				f.Sign()
				stored, err := tree.Read(t.Context(), f.DB)
				f.Check(err)
				return stored.Signed
			}
			empty := checkpoint()
			f.Add(4, 0)
			a := newAuditor(f)
			a.monitor.ReadChain, a.monitor.Patience = f.Service().ReadChain, 0
			test.act(f, empty, checkpoint())
			report, err := a.monitor.Run(t.Context())
			if !test.problem {
				audittest.WantError(t, err, "has not signed")
			} else if got := audittest.Brief(report); !slices.Equal(got, []string{"bad_checkpoint 0"}) {
				t.Errorf("the monitor found %q, with the error %v", got, err)
			}
		})
	}
}

func TestAServerCannotKeepTheMonitorBeginningAgain(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(2, 0)
	a, pages := newAuditor(f), 0
	a.monitor.Policy, a.monitor.Patience = audittest.NewWitness(f).Policy, 50*time.Millisecond
	a.monitor.ReadChain = func(ctx context.Context, from *pb.ReadChainRequest) (*pb.ReadChainResponse, error) {
		if pages++; pages > 1000 {
			return nil, connect.NewError(connect.CodeNotFound, "the monitor never gave up")
		} else if from.GetAfterSeq() > 0 {
			return &pb.ReadChainResponse{AtHead: true, Pruned: []*pb.ChainLink{{Seq: 3}}}, nil
		}
		return f.Service().ReadChain(ctx, from)
	}
	_, err := a.monitor.Run(t.Context())
	audittest.WantError(t, err, "after 50ms")
}
