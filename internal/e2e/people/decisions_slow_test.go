//go:build ops

package people_test

import (
	"strings"
	"testing"
)

func TestARestoreKeepsItsDecisions(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		p, ids := newPlatform(s), map[string]string{}
		for name := range strings.FieldsSeq("untouched sold suspended held released deleted undeleted purged rotated") {
			ids[name] = p.order("ann", "first")
		}
		p.do("root", "HoldDeployment", ids["released"], `, "reason": "Unpaid"`)
		p.do("ann", "DeleteDeployment", ids["undeleted"], "")
		putBack := p.dumpDatabase()

		p.do("ann", "DeploymentAction", ids["untouched"], action("backup"))
		sellersPassword := p.actual(ids["sold"], "password")
		p.do("root", "TransferDeployment", ids["sold"], to("bea"))
		p.do("root", "DeploymentAction", ids["suspended"], action("suspend"))
		p.do("root", "HoldDeployment", ids["held"], `, "reason": "Abuse"`)
		p.do("root", "ReleaseDeployment", ids["released"], "")
		deleteAt := p.do("ann", "DeleteDeployment", ids["deleted"], "").Get("deployment.deleteAt")
		p.do("ann", "UndeleteDeployment", ids["undeleted"], "")
		p.do("ann", "DeleteDeployment", ids["purged"], `, "purge": true`)
		p.do("ann", "DeploymentAction", ids["rotated"], action("rotate-credentials"))
		ids["new"], ids["erased"] = p.order("cat", "first"), p.order("zoella", "first")
		p.do("zoella", "DeleteDeployment", ids["erased"], `, "purge": true`)
		p.erase("ok", "zoella")

		p.stop()
		putBack()
		said := p.importLog()
		want(t, "what a second import repeats", len(p.importLog()), 0)
		p.restart()
		p.settle()
		for name, expected := range map[string]string{
			"untouched": ": ann ACTIVE", "sold": "transfer: bea ACTIVE", "suspended": "suspend: ann SUSPENDED",
			"held": "hold: ann ACTIVE held", "released": "release: ann ACTIVE", "deleted": "suspend delete: ann DELETING",
			"undeleted": "resume undelete: ann ACTIVE", "purged": "destroy: gone", "rotated": "changed: ann ACTIVE held",
			"new": "created: cat FAILED held", "erased": ": gone",
		} {
			want(t, name, said[ids[name]]+": "+p.shown(ids[name]), expected)
		}

		p.try("ann", "GetCredentials", ids["sold"], "").Expect(t, "permission_denied")
		p.do("bea", "DeploymentAction", ids["sold"], action("redeploy"))
		want(t, "the seller's password is back", p.actual(ids["sold"], "password") == sellersPassword, false)
		wantText(t, p.do("bea", "GetCredentials", ids["sold"], "").Body, p.actual(ids["sold"], "password"))
		p.try("ann", "DeploymentAction", ids["suspended"], action("resume")).Expect(t, "permission_denied")
		wantReason(t, p.try("ann", "DeploymentAction", ids["rotated"], action("redeploy")), "held")
		want(t, "when the delete is due", p.do("ann", "GetDeployment", ids["deleted"], "").Get("deployment.deleteAt"), deleteAt)
		p.do("ann", "UndeleteDeployment", ids["deleted"], "")
		want(t, "after an undelete", p.shown(ids["deleted"]), "ann ACTIVE")
		p.wantOnlyInEvents("zoella")

		// Staff give the new one its configuration, and let it go.
		p.do("root", "SubmitDeployment", ids["new"], edit("second"))
		p.do("root", "ReleaseDeployment", ids["new"], "")
		want(t, "the new one", p.shown(ids["new"])+" "+p.actual(ids["new"], "token"), "cat ACTIVE second")
		p.stop()
		p.run(0, "audit", "verify", "--log", p.file(p.log))
	})
}
