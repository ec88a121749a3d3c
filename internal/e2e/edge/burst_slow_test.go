//go:build ops

package edge

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

// All backends have one share of the memory budget, and no limit on their calls in progress.
func TestABackendsBurstOfOrdinaryCallsIsServed(t *testing.T) {
	var settings []string
	for i := range 100 {
		settings = append(settings, fmt.Sprintf(`"setting%d": "value number %d"`, i, i*7919))
	}
	modules := t.TempDir()
	testbed.WriteModule(t, modules, "any/1.0.0", `
description: Takes anything.
config: {type: object}
operations: {apply: [./run], destroy: ["true"]}
`, `echo '{"outputs": {`+strings.Join(settings[:20], ",")+`}}' > "$GATEHOUSE_OUTPUT"`)
	server, _ := testbed.Start(t, testbed.SQLite(t), testbed.Env{"GATEHOUSE_MODULES": modules})
	backend := server.As("ada").With("Gatehouse-Service-Token", testbed.ServiceToken)
	burst := func(caller testbed.Caller, procedure, body string) {
		var calls sync.WaitGroup
		for range 64 {
			calls.Go(func() {
				reply, err := caller.Send(http.MethodPost, "/gatehouse.v1."+procedure, strings.NewReader(body))
				if err != nil || reply.Code() != "ok" {
					t.Errorf("%s: %.200s (%v)", procedure, reply.Body, err)
				}
			})
		}
		calls.Wait()
	}

	submit := `{"name": "n", "module": "any", "config": {` + strings.Join(settings, ",") + `}}`
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write([]byte(submit)) // a buffer takes all
	testbed.Check(t, zipper.Close())

	id := backend.MustCall(t, "DeploymentService/SubmitDeployment", submit).Get("deployment.id")
	burst(backend, "DeploymentService/SubmitDeployment", submit)
	burst(backend.With("Content-Encoding", "gzip"), "DeploymentService/SubmitDeployment", zipped.String())
	testbed.Eventually(t, "a page of deployments to have their outputs", func() bool {
		page := backend.MustCall(t, "DeploymentService/ListDeployments", `{"pageSize": 100}`)
		return strings.Count(page.Body, `"setting0"`) == 100
	})
	burst(backend, "DeploymentService/GetDeployment", fmt.Sprintf(`{"deploymentId": %q}`, id))
	burst(backend, "DeploymentService/ListDeployments", `{"pageSize": 100}`)
	burst(backend, "BuildService/ListBuilds", `{"pageSize": 100}`)
}
