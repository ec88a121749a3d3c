//go:build ops

package verify_test

import (
	"fmt"
	"testing"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/audittest"
	"github.com/gatehouse/gatehouse/internal/db"
)

func TestALongChainIsReadWholeWhileItGrowsAndShrinks(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		chain := make([]audit.Event, 3*8192+5)
		for i := range chain {
			chain[i] = audit.Event{Seq: 1, ID: fmt.Sprint(i), Time: audittest.Ago(day)}
			if i < 9000 {
				chain[i].Time = audittest.Ago(400 * day)
			}
		}
		f.Rewrite(chain)
		f.Progress = func(read int64) {
			if read == 4096 {
				f.Prune()
				f.Summarize()
				f.Add(1, 0)
			}
		}
		reader, err := db.OpenReadOnly(f.Context(), f.Settings) // as the command does, so its snapshot may stay idle
		f.Check(err)
		defer reader.Close()
		report, err := f.Verify(f.Context(), reader)
		if err != nil || report.Events != int64(len(chain)) || len(report.Problems) > 0 {
			f.Fatalf("got %+v, %v", report, err)
		}
		f.Check(f.Record(report))
		f.Progress = nil
		f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq IN (17192, 17193)") // on either side of a seam
		f.Expect("changed 17192", "changed 17193")
	})
}
