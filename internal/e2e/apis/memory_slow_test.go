//go:build ops

package apis_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// Hundreds of customers at once send large bodies to an upstream that hangs, and ask for answers without end
// and for large messages, which they don't read.
func TestTheMemoryCeilingHoldsBeforeBadUpstreams(t *testing.T) {
	message, err := proto.Marshal(&pb.CancelBuildResponse{Build: &pb.Build{Id: strings.Repeat("x", 3<<20)}})
	testbed.Check(t, err)
	hung, endless, large := startUpstream(t), startUpstream(t), startUpstream(t)
	hung.do(hang)
	endless.do(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(message[:64<<10])
		}
	})
	large.do(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/proto")
		_, _ = w.Write(message)
	})
	r := start(t, testbed.SQLite(t), "", testbed.APIs(t, map[string]string{
		"hung.yaml":    fmt.Sprintf(dnsFile, "hung", hung.URL, ""),
		"endless.yaml": fmt.Sprintf(dnsFile, "endless", endless.URL, "calls: 64"),
		"jobs.yaml":    fmt.Sprintf(jobsFile, large.URL, "connect"), "jobs.binpb": testbed.DescriptorSet(t),
	}).With(testbed.Env{"JOBS_KEY": masterKey}))
	r.panel.Decide(func(question *pb.Question) *pb.Answer {
		answer := testbed.OwnersOnly(question)
		answer.Api = question.GetScope().GetApi()
		return answer
	})

	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	var answered atomic.Int64
	const each = 250
	body := `{"text": "` + strings.Repeat("x", 1000<<10) + `"}`
	for i := range each {
		for _, c := range [][3]string{
			{"PUT", "/apis/hung/zones/a", body},
			{"GET", "/apis/endless/zones/a", ""},
			{"POST", "/apis/jobs/gatehouse.v1.BuildService/CancelBuild", `{"buildId": "` + jobStem + `0"}`},
		} {
			callers.Go(func() {
				request, _ := http.NewRequestWithContext(ctx, c[0], r.URL+c[1], strings.NewReader(c[2])) // it is well formed
				caller := r.As(fmt.Sprint("customer-", i)).With("Content-Type", "application/json")
				answer, err := caller.With("Accept-Encoding", "identity").Do(request)
				if answered.Add(1); err == nil {
					<-ctx.Done()
					_ = answer.Body.Close()
				}
			})
		}
	}
	testbed.Eventually(t, "most calls to be answered or refused", func() bool {
		r.As("alice").MustCall(t, "DeploymentService/ListDeployments", `{}`)
		time.Sleep(100 * time.Millisecond)
		return answered.Load() > 2*each+each/4
	})
	t.Logf("%.0f MB, with %d, %d and %d calls forwarded", r.PeakMemory()/1e6, hung.count(), endless.count(), large.count())
	if r.PeakMemory() > 512e6 || min(hung.count(), endless.count(), large.count()) < 10 {
		t.Error("the server held more than 512 MB, or too few calls were forwarded to show that it wouldn't")
	}
}
