//go:build ops

package verify_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/audittest"
)

var textColumns = strings.Fields("id actor issuer origin action deployment build result reason request_id")

// Each edit gets the chain and the index of a young event in it, which isn't the first.
var edits = map[string]func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, i int){
	"change a text": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, i int) {
		f.Exec(fmt.Sprintf("UPDATE audit_events SET %s = %[1]s || ' ' WHERE seq = $1", audittest.Pick(r, textColumns...)), audittest.Pick(r, chain[:i+1]...).Seq)
	},
	"move text between columns": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		f.Exec("UPDATE audit_events SET actor = 'ali', issuer = 'ce' WHERE seq = $1", chain[i].Seq)
	},
	"change a time": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, i int) {
		f.Exec("UPDATE audit_events SET time = $1 WHERE seq = $2", audittest.Pick(r, int64(chain[i].Time)+1, 0, math.MinInt64, math.MaxInt64), chain[i].Seq)
	},
	"change a sequence number": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, i int) {
		f.Exec("UPDATE audit_events SET seq = $1 WHERE seq = $2", audittest.Pick[int64](r, 0, -1, 5000, math.MinInt64, math.MaxInt64), chain[i].Seq)
	},
	"change a hash": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, i int) {
		f.Exec("UPDATE audit_events SET "+audittest.Pick(r, "hash", "prev_hash")+" = $1 WHERE seq = $2", make([]byte, audittest.Pick(r, 1, 32, 33)), chain[i].Seq)
	},
	"change one and its hash": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		chain[i].Actor = "bob"
		hash := audittest.HashOf(chain[i])
		f.Exec("UPDATE audit_events SET actor = 'bob', hash = $1 WHERE seq = $2", hash[:], chain[i].Seq)
	},
	"delete": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, _ int) {
		f.Exec("DELETE FROM audit_events WHERE seq = $1", audittest.Pick(r, chain...).Seq)
	},
	"insert": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, _ int) {
		last := chain[len(chain)-1]
		forged := audit.Event{ID: "forged", Seq: audittest.Pick(r, chain[0].Seq-1, last.Seq+1, last.Seq+9), Time: last.Time, Prev: last.Hash}
		forged.Hash = audittest.HashOf(forged)
		f.Insert(forged)
	},
	"reorder": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		f.Exec("DELETE FROM audit_events WHERE seq IN ($1, $2)", chain[i-1].Seq, chain[i].Seq)
		chain[i-1].Seq, chain[i].Seq = chain[i].Seq, chain[i-1].Seq
		f.Insert(chain[i-1], chain[i])
	},
	"cut the tail": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) { f.CutAfter(chain[i-1]) },
	"cut the tail, and go on": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		f.CutAfter(chain[i-1])
		f.Add(len(chain), 0)
	},
	"start afresh": func(f *audittest.Fixture, _ *rand.Rand, _ []audit.Event, _ int) {
		f.CutAfter(audit.Event{})
		f.Exec("DELETE FROM audit_anchor")
	},
	"recompute without one": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		f.Rewrite(slices.Delete(chain, i, i+1))
	},
	"recompute with another": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		f.Rewrite(slices.Insert(chain, i, audit.Event{ID: "forged", Time: chain[i].Time}))
	},
	"prune early": func(f *audittest.Fixture, r *rand.Rand, chain []audit.Event, i int) {
		f.AnchorAt(audittest.Pick(r, chain[i:]...))
	},
	"invent an anchor": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		chain[i].Time = audittest.Ago(999 * day)
		f.AnchorAt(chain[i])
	},
	"invent an anchor, and recompute": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, i int) {
		chain[i].Time = audittest.Ago(999 * day)
		f.Rewrite(chain)
		f.AnchorAt(chain[i])
	},
	"invent an anchor past every head": func(f *audittest.Fixture, _ *rand.Rand, chain []audit.Event, _ int) {
		invented := audit.Event{Seq: chain[len(chain)-1].Seq + 7, Time: audittest.Ago(999 * day)}
		invented.Hash = audittest.HashOf(invented)
		f.AnchorAt(invented)
		f.CutAfter(invented)
	},
	"have the service prune a backdated chain": func(f *audittest.Fixture, r *rand.Rand, _ []audit.Event, _ int) {
		f.Exec("UPDATE audit_events SET time = 1")
		if r.IntN(2) == 0 {
			f.Rewrite(f.Events())
		}
		f.Prune()
	},
	"change the anchor": func(f *audittest.Fixture, r *rand.Rand, _ []audit.Event, _ int) {
		f.Exec("UPDATE audit_anchor SET " + audittest.Pick(r, "seq = seq + 1", "seq = -1", "time = time - 1", "digest = ''", "prev = ''", "hash = ''"))
	},
	"prune early, as the service does": func(f *audittest.Fixture, _ *rand.Rand, _ []audit.Event, _ int) {
		f.Check(f.Trail.SetRetention(f.Context(), audit.Retention(time.Microsecond)))
		f.Prune()
	},
	"shorten the retention on record": func(f *audittest.Fixture, _ *rand.Rand, _ []audit.Event, _ int) {
		f.Exec("UPDATE audit_retention SET retention = '1us'")
		f.Prune()
	},
	"change the head": func(f *audittest.Fixture, r *rand.Rand, _ []audit.Event, _ int) {
		f.Exec(audittest.Pick(r, "UPDATE audit_head SET seq = seq + 1", "UPDATE audit_head SET seq = seq - 1", "UPDATE audit_head SET time = 1",
			"UPDATE audit_head SET hash = ''", "DELETE FROM audit_head"))
	},
}

func TestVerifyReportsEveryEditAndNothingLawful(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		names := slices.Sorted(maps.Keys(edits))
		for seed := range 2 * len(names) {
			if f.DB.Postgres() { // other histories than SQLite's
				seed += 2 * len(names)
			}
			r, edit := rand.New(rand.NewPCG(uint64(seed), 0)), names[seed%len(names)]
			f.Reset()
			liveLawfully(f, r, 8)
			f.Expect()
			f.Restart(audittest.Pick(r, retentions[1:]...))
			f.Expect()

			young := 2 + r.IntN(5)
			f.Add(young, 0)
			first := len(f.Events()) - young
			f.Add(r.IntN(3), 500*day) // late events, behind which an anchor looks old
			f.Expect()

			a := newAuditor(f)
			a.monitor.Retention = new(audit.Retention(1)) // for what was pruned before it came
			a.expect()
			a.monitor.Retention = f.Retention
			a.expect()

			edits[edit](f, r, f.Events(), first+1+r.IntN(young-1))
			for run := range 2 {
				if len(f.Run().Problems) == 0 {
					f.Fatalf("seed %d: run %d of verify missed %q", seed, run+1, edit)
				}
			}
			for run := range 2 {
				if len(a.run().Problems) == 0 {
					f.Fatalf("seed %d: run %d of the monitor missed %q", seed, run+1, edit)
				}
			}
		}
	})
}

func TestALongLawfulHistoryHasNoProblem(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		r, a := rand.New(rand.NewPCG(1, 1)), newAuditor(f)
		a.monitor.Retention = new(audit.Retention(1))
		for range 15 {
			liveLawfully(f, r, 10)
			a.expect()
		}
		f.Expect()
	})
}
