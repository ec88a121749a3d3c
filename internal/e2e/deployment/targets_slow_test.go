//go:build ops

package deployment_test

import (
	"strings"
	"syscall"
	"testing"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

var targets = testbed.Env{"SERVER": "home", "SERVER__EU1": "one", "SERVER__EU2": "two", "OTHER__EU3": "three"}

// stepScript adds a line to the file "steps" with the operation, its server and its state, and makes the server the
// state. Then it does what the test has put in a file such as apply-two.sh.
const stepScript = `echo "$1 $SERVER $(sed 's/.*"state":\([^,]*\),.*/\1/' "$1.input")" >>steps
result '{"state": "'$SERVER'", "credentials": {"host": "'$SERVER'"}}'
if [ -e "$1-$SERVER.sh" ]; then . "./$1-$SERVER.sh"; fi`

// eachMovingBed gives a test a deployment on eu1, and the means to move it.
func eachMovingBed(t *testing.T, test func(t *testing.T, b *bed, id string)) {
	eachBed(t, targets, func(t *testing.T, b *bed) {
		b.install("app/2.0.0", appManifest+"movable: true\nplainEnv: [SERVER]")
		b.install("web/1.0.0", webManifest)
		b.awaitVersion("2.0.0")
		for _, operation := range []string{"apply", "destroy", "suspend", "resume", "backup"} {
			b.script(operation, stepScript)
		}
		b.amend(func(answer *pb.Answer) { answer.Target = "eu1" })
		id := b.deploy("{}")
		equal(t, b.steps(), "apply one null")
		test(t, b, id)
	})
}

// steps returns the commands since it was last called.
func (b *bed) steps() string {
	defer b.write("steps", "")
	return strings.NewReplacer("\n", ", ", `"`, "").Replace(b.read("steps"))
}

func (b *bed) move(id, target string) testbed.Reply {
	return b.as(testbed.Admin).Call(b.t, "DeploymentService/MoveDeployment", `{"deploymentId": %q, "target": %q}`, id, target)
}

func TestADeploymentMovesToAnotherTarget(t *testing.T) {
	eachMovingBed(t, func(t *testing.T, b *bed, id string) {
		listed := func(target string) string {
			return b.MustCall(t, "DeploymentService/ListDeployments", `{"module": "app", "target": %q}`, target).
				Get("deployments.0.id")
		}
		web := b.deployWeb(`{"db": %q}`, id)
		equal(t, listed("eu1")+listed("eu")+listed(""), id)
		b.script("apply-two", `result '{"state": "two", "credentials": {"host": "two"}, "message": "All is here."}'`)
		b.MustBuild(t, b.move(id, "eu2"))
		equal(t, b.steps(), "suspend one one, apply two one, destroy one one")
		equal(t, b.input("destroy", "move")+b.input("destroy", "target"), `{"from":"eu1","to":"eu2"}eu1`)
		equal(t, b.lastBuild(id).GetMessage(), "All is here.")
		equal(t, b.get(id, "target")+" "+b.state(id), "eu2 ACTIVE")
		equal(t, listed("eu2")+listed("eu1"), id)
		equal(t, b.lastBuild(web).GetOperation(), "redeploy")
		equal(t, b.input("web-redeploy", "links.db.credentials.host"), "two")

		// The callback's target is only for new deployments, and a suspension moves along.
		b.MustBuild(t, b.submit(id, "{}"))
		b.MustBuild(t, b.act(id, "suspend"))
		equal(t, b.steps(), "apply two two, suspend two two")
		b.MustBuild(t, b.move(id, ""))
		equal(t, b.steps(), "suspend two two, apply home two, suspend home home, destroy two two")
		equal(t, b.state(id)+listed(""), "SUSPENDED"+id)
	})
}

func TestAFailedMoveRunsWhereItWas(t *testing.T) {
	eachMovingBed(t, func(t *testing.T, b *bed, id string) {
		staysAfter := func(steps string) {
			t.Helper()
			equal(t, b.steps(), "suspend one one, apply two one, "+steps)
			equal(t, b.get(id, "target")+" "+b.state(id), "eu1 ACTIVE")
			equal(t, b.MustCall(t, "DeploymentService/GetCredentials", byID, id).Get("credentials.host"), "one")
		}
		b.script("apply-two", "exit 1")
		b.ends(b.move(id, "eu2"), "FAILED", "exit status 1")
		staysAfter("resume one one, destroy two two")

		b.script("apply-two", `result '{"refused": true}'`)
		b.ends(b.move(id, "eu2"), "FAILED", "refused")
		staysAfter("resume one one")

		b.script("apply-two", "echo >applying; await never")
		canceled := b.move(id, "eu2")
		b.read("applying")
		contains(t, b.move(id, "").Expect(t, "failed_precondition").Body, `"moving"`)
		b.cancel(canceled).Expect(t, "permission_denied")
		b.as(testbed.Admin).cancel(canceled).Expect(t, "ok")
		b.ends(canceled, "CANCELED", "")
		staysAfter("resume one one, destroy two two")
	})
}

func TestWhatAMoveLeavesIsDestroyedLater(t *testing.T) {
	eachMovingBed(t, func(t *testing.T, b *bed, id string) {
		b.script("destroy-one", `echo >>tries; [ "$(wc -l <tries)" = 3 ] || exit 1`)
		b.ends(b.move(id, "eu2"), "FAILED", "it has moved, but")
		equal(t, b.get(id, "target"), "eu2")
		testbed.Eventually(t, "the third try", func() bool { return b.count("deployments WHERE move = '{}'") == 1 })
		equal(t, b.steps(), "suspend one one, apply two one"+strings.Repeat(", destroy one one", 3))
	})
}

func TestAMoveThatIsKilledIsPutInOrderFirst(t *testing.T) {
	eachMovingBed(t, func(t *testing.T, b *bed, id string) {
		b.script("apply-two", "echo >applying; await never")
		killed, backup := b.move(id, "eu2"), b.act(id, "backup")
		b.read("applying")
		b.server.Stop(syscall.SIGKILL)
		b = b.replica(nil)
		b.ends(killed, "FAILED", "stopped answering")
		b.MustBuild(t, backup)
		equal(t, b.steps(), "suspend one one, apply two one, resume one one, destroy two two, backup one one")
	})
}

// That is how it looks to a server with a backup from the middle of a move.
func TestACopyStaysWhileTheOldTargetHasLostTheDeployment(t *testing.T) {
	for state, operation := range map[string]string{"ACTIVE": "resume", "SUSPENDED": "suspend"} {
		t.Run(state, func(t *testing.T) {
			eachMovingBed(t, func(t *testing.T, b *bed, id string) {
				if state == "SUSPENDED" {
					b.MustBuild(t, b.act(id, "suspend"))
				}
				b.script("apply-two", "echo >applying; await never")
				b.move(id, "eu2").Expect(t, "ok")
				b.read("applying")
				b.server.Stop(syscall.SIGKILL)
				b.steps()
				b.script(operation+"-one", "exit 1")
				b = b.replica(nil)
				testbed.Eventually(t, "a second try", func() bool { return b.ran(id, "move") > 2 })
				lacks(t, b.read("steps"), "destroy")

				b.script(operation+"-one", "")
				testbed.Eventually(t, "the move's end", func() bool { return b.count("deployments WHERE move = '{}'") == 1 })
				contains(t, b.steps(), operation+" one one, destroy two two")
				equal(t, b.state(id), state)
			})
		})
	}
}

func TestWrongTargetsAreRefused(t *testing.T) {
	eachMovingBed(t, func(t *testing.T, b *bed, id string) {
		equal(t, b.move(id, "eu9").Expect(t, "invalid_argument").Get("message"), "target: not_found")
		contains(t, b.move(id, "eu1").Body, "same_target")
		site, _ := b.DeploySite(t, "Hello")
		contains(t, b.move(site, "eu2").Body, "not_movable")

		b.amend(func(answer *pb.Answer) { answer.Target = "eu3" })
		contains(t, b.move(b.deploy("{}"), "").Body, "same_target")
		b.amend(func(answer *pb.Answer) { answer.Target = "eu9" })
		contains(t, b.submit("", "{}").Expect(t, "failed_precondition").Body, "unknown_target")
		equal(t, b.count("builds"), 3)
	})
}
