//go:build ops

package verify_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/audittest"
)

func TestTheMonitorWaitsForWitnessesInBoundedMemoryAndThenCatchesUp(t *testing.T) {
	f := audittest.OnSQLite(t)
	chain := longChain(700, func(int) time.Duration { return day })
	details := map[string]string{}
	for i := range audit.MaxDetails {
		details[fmt.Sprint(i)] = strings.Repeat("x", audit.MaxDetailValueBytes)
	}
	for i, large := 0, audit.DetailsFrom(details); i < len(chain); i++ { // more than may wait
		chain[i].Details = large
	}
	f.Rewrite(chain)
	a, w := newAuditor(f), audittest.NewWitness(f)
	a.monitor.Policy = w.Policy
	var cosign sync.Once
	var asked sync.Map
	a.monitor.ReadChain = func(ctx context.Context, from *pb.ReadChainRequest) (*pb.ReadChainResponse, error) {
		if _, again := asked.LoadOrStore(from.GetAfterSeq(), true); again {
			cosign.Do(func() {
				if w.Cosign(); from.GetAfterSeq() >= int64(len(chain)) {
					t.Error("the monitor has held every event")
				}
			})
		}
		return f.Service().ReadChain(ctx, from)
	}
	a.expect()
	if lines := strings.Count(a.printed.String(), "\n"); lines != len(chain) {
		t.Errorf("it printed %d events", lines)
	}
}
