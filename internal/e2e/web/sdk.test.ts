import { randomUUID } from "node:crypto";
import {
  type Build,
  BuildState,
  Code,
  DeploymentState,
  exportSubject,
  failureOf,
  type Gatehouse,
  importMigration,
  LogKey,
  paginate,
  queryDeployment,
  requestIdOf,
  violationsOf,
  watchBuild,
} from "gatehouse-web-sdk";
import { describe, expect, test } from "vitest";
import { collect, fragileFetch, gated, issuer, site, startDemo } from "./testbed.js";

async function finish(gatehouse: Gatehouse, build?: Build) {
  const updates = await collect(watchBuild(gatehouse, { buildId: build?.id ?? "" }));
  expect(updates.findLast((update) => update.build)?.build?.state).toBe(BuildState.SUCCEEDED);
  return updates.map((update) => update.log).join("");
}

describe.each([
  { format: "json", types: ["application/connect+json", "application/json"] },
  { format: "protobuf", types: ["application/connect+proto", "application/proto"] },
] as const)("in $format", ({ format, types }) => {
  test("a customer deploys, suspends and reads the trail, and a stranger can't", async () => {
    const demo = await startDemo();
    const answered = new Set<string | null>();
    const alice = demo.as("alice", {
      format,
      async fetch(url, init) {
        const response = await fetch(url, init);
        if (response.ok) answered.add(response.headers.get("Content-Type"));
        return response;
      },
    });

    const submitted = await alice.deployments.submitDeployment(site);
    const deploymentId = submitted.deployment?.id ?? "";
    expect(await finish(alice, submitted.build)).not.toBe("");
    const { deployment } = await alice.deployments.getDeployment({ deploymentId });
    expect(deployment).toMatchObject({ state: DeploymentState.ACTIVE, config: site.config });
    const url = String(deployment?.outputs?.url);
    expect(url).toBe(`${demo.sites}/${deploymentId}/`);
    expect(await (await fetch(url)).text()).toContain("It works.");

    const bob = demo.as("bob", { format });
    const denied = { code: Code.PermissionDenied };
    expect((await bob.deployments.listDeployments({})).deployments).toEqual([]);
    await expect(bob.deployments.deleteDeployment({ deploymentId })).rejects.toMatchObject(denied);
    await expect(finish(bob, submitted.build)).rejects.toMatchObject(denied);
    await expect(bob.audit.listAuditEvents({ actor: "alice", issuer })).rejects.toMatchObject(denied);
    const nobody = demo.as("bob", { format, getToken: undefined });
    await expect(nobody.deployments.listDeployments({})).rejects.toMatchObject({ code: Code.Unauthenticated });

    const invalid = await alice.deployments
      .submitDeployment({ ...gated, config: { port: 0, plan: "small" } })
      .catch((error) => error);
    expect(violationsOf(invalid)).toMatchObject([{ field: "config.port", rule: "minimum" }]);
    expect(failureOf(invalid)).toBeUndefined();

    await finish(alice, (await alice.deployments.deploymentAction({ deploymentId, action: "suspend" })).build);
    expect((await fetch(url)).status).toBe(404);

    const trail = () =>
      collect(paginate(alice.audit.listAuditEvents, { actor: "alice", issuer, pageSize: 1 }, "events"));
    await expect.poll(trail).toMatchObject([
      { action: "deployment_suspend", result: "success", deployment: deploymentId },
      { action: "submit_deployment", result: "invalid", requestId: requestIdOf(invalid) },
      { action: "submit_deployment", result: "success", deployment: deploymentId },
      { action: "create_person", origin: "service" },
    ]);
    expect([...answered].sort()).toEqual(types);
  });

  test("a customer exports their data, and checks their events and the log's growth", async () => {
    const demo = await startDemo();
    const alice = demo.as("alice", { format });
    const key = await LogKey.parse((await alice.catalog.getServerInfo({})).logKey);
    const earlier = await key.verifyCheckpoint((await alice.audit.getCheckpoint({})).checkpoint);
    // Not a site, whose first health check would add an event on a slow machine.
    const { build } = await alice.deployments.submitDeployment(gated);
    await demo.release();
    await finish(alice, build);

    const mine = { actor: "alice", issuer, asOwner: true, withProofs: true };
    const verified = async () => {
      const { events } = await alice.audit.listAuditEvents(mine);
      return Promise.all(events.map((event) => key.verifyEvent(event).then(() => event.action)));
    };
    await expect.poll(verified).toEqual(["build_finished", "submit_deployment", "create_person"]);
    const { checkpoint, consistency } = await alice.audit.getCheckpoint({ sinceSize: earlier.size });
    expect((await key.verifyConsistency(earlier.signed, checkpoint, consistency)).size).toBeGreaterThan(earlier.size);

    const held = await exportSubject(alice, { subject: "alice", issuer });
    expect(held).toMatchObject({ profiles: [{ email: "alice@example.com" }], deployments: [{ name: "slow" }] });
    expect(held.events).toHaveLength(3);
    const others = exportSubject(alice, { subject: "bob", issuer });
    await expect(others).rejects.toMatchObject({ code: Code.PermissionDenied });
  });

  test("a site moves to another Gatehouse, and a bad bundle is refused", async () => {
    const [from, to] = await Promise.all([startDemo(), startDemo()]);
    const [alice, olivia] = [from.as("alice", { format }), to.as("olivia", { format })];
    const { deployment, build } = await alice.deployments.submitDeployment(site);
    await finish(alice, build);
    const { bundle } = await alice.deployments.exportMigration({ deploymentId: deployment?.id });
    const ask = (query: string) => queryDeployment(alice, { deploymentId: deployment?.id, query });
    expect(await new Response(ask("page")).text()).toContain("</h1>");
    await expect(ask("logs").getReader().read()).rejects.toMatchObject({ code: Code.FailedPrecondition });

    const imported = await importMigration(olivia, { importId: randomUUID(), bundle });
    await finish(olivia, imported.build);
    expect(await (await fetch(`${to.sites}/${imported.deployment.id}/`)).text()).toContain("It works.");

    const refused = importMigration(olivia, { importId: randomUUID(), bundle: bundle.slice(1) });
    await expect(refused).rejects.toMatchObject({ code: Code.InvalidArgument });
  });

  test("a log resumes after a lost connection, with nothing lost or repeated", async () => {
    const demo = await startDemo();
    const { build } = await demo.as("alice").deployments.submitDeployment(gated);
    const network = fragileFetch();
    const alice = demo.as("alice", { format, fetch: network.fetch });

    let log = "";
    for await (const update of watchBuild(alice, { buildId: build?.id ?? "" })) {
      log += update.log;
      if (update.log.includes("first")) {
        network.cut();
        await demo.release();
      }
    }
    expect(log).toBe("first: <b>é</b>\nsecond\n");
    expect(network.connections).toBe(2);
  });
});
