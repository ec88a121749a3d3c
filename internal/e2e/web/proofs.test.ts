// The browser checks the provider's log for itself.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import {
  button,
  inspect,
  inspectWhileUnread,
  like,
  link,
  press,
  pressByKeyboard,
  rows,
  saved,
  signIn,
  test,
} from "./browser.js";
import { binary } from "./paths.js";
import { deploy, site, start, temporaryFolder } from "./testbed.js";

test("a customer sees what staff did and saves its proof, and an event that was changed fails its proof", async ({
  demo,
  visit,
}) => {
  const deploymentId = await deploy(demo.as("alice"), site);
  await demo.as("olivia").deployments.deploymentAction({ deploymentId, action: "suspend" });
  const page = await visit("Alice", "/activity");
  await inspectWhileUnread(page, "ListAuditEvents", "things", () => pressByKeyboard(page, link(page, "Your things")));
  // A quick build's end may be chained before its request, so the rows' order is not checked.
  const others = ["Suspend finished", "Apply finished", "Submit", "Create person"];
  const trail = (request: RegExp) =>
    expect.arrayContaining(like(request, ...others.map((action) => new RegExp(`${action}.*Verified`, "s"))));
  await expect.poll(rows(page)).toEqual(trail(/Olivia\s+Suspend\s+blog\s+Succeeded\s+Verified/));
  expect(await rows(page)()).toHaveLength(5);

  const details = page.getByRole("row").filter({ hasText: "Suspend", hasNotText: "System" }).getByRole("button");
  await pressByKeyboard(page, details);
  await expect
    .poll(() => page.getByRole("dialog").innerText())
    .toMatch(/Actor\s+Olivia.*Result\s+Succeeded.*Owner\s+Alice/s);
  expect(await page.getByRole("dialog").innerText()).not.toContain("IP address");
  await inspect(page, "event");
  const folder = await temporaryFolder();
  await writeFile(join(folder, "event.jsonl"), await saved(page, "Save proof"));
  await page.keyboard.press("Escape");
  await expect.poll(() => details.and(page.locator(":focus")).count()).toBe(1);
  const key = (await saved(page, "Save key")).trim();
  const verify = start(binary, ["audit", "verify", "--file=event.jsonl", `--key=${key}`], folder);
  expect(await verify.status(), await verify.output()).toBe(0);

  const blameAlice = "UPDATE audit_events SET actor = 'alice' WHERE action = 'deployment_suspend'";
  expect(await start("sqlite3", ["-cmd", ".timeout 9000", "gatehouse.db", blameAlice], demo.dataDir).output()).toBe("");
  await expect.poll(rows(page)).toEqual(trail(/Alice\s+Suspend.*Fails its proof/s));
  await inspect(page, "things");
  await details.click();
  await page.getByText("This is not the event that was signed.").waitFor();

  await press(page, "Close");
  await link(page, "blog").first().click();
  await page.getByText("only they can resume it").waitFor();
  expect(await button(page, "Resume").count()).toBe(0);
});

test("the browser remembers the log, and warns on every screen once it is contradicted", async ({ demo, visit }) => {
  const earlier = (await demo.as("alice").audit.getCheckpoint({})).checkpoint;
  await deploy(demo.as("alice"), site);
  const page = await visit("Alice", "/activity");
  await expect.poll(rows(page)).toEqual(like(/Verified/, /Verified/));

  // The log goes back, as it does when a backup is restored.
  const headers = { "Access-Control-Allow-Origin": demo.panel };
  await page.route("**/GetCheckpoint", (route) => route.fulfill({ json: { checkpoint: earlier }, headers }));
  await page.reload();
  const warning = page.getByRole("alert").getByText("It has fewer events than before.");
  await warning.waitFor();
  await expect.poll(rows(page)).toEqual(like(/Disputed/, /Disputed/));
  await inspect(page, "contradiction");

  await page.unrouteAll();
  await link(page, "Deployments").click();
  await page.reload();
  await warning.waitFor();
  expect(JSON.parse(await saved(page, "Save evidence"))).toMatchObject({ evidence: [expect.any(String), earlier] });
  await pressByKeyboard(page, button(page, "Trust it again"));
  await warning.waitFor({ state: "detached" });
  await link(page, "Activity").click();
  await expect.poll(rows(page)).toEqual(like(/Verified/, /Verified/));
});

test("an admin sees the checkpoint's witnesses and an event's details, and no check counts as no proof", async ({
  demo,
  open,
}) => {
  await deploy(demo.as("alice"), site);
  const page = await open(`${demo.panel}/#/audit`);
  await page.route("**/GetCheckpoint", async (route) => {
    const response = await route.fetch();
    const json = await response.json();
    json.checkpoint += `— witness.example/w1 ${"A".repeat(102)}==\n`;
    await route.fulfill({ response, json });
  });
  await signIn(page, "Olivia");
  await page.getByText("witness.example/w1 (signatures not checked here)").waitFor();
  await page.getByLabel("Owner").fill("Alice");
  await page.getByLabel("Action").selectOption("Submit deployment");
  await press(page, "Search");
  await expect.poll(rows(page)).toEqual(like(/Alice\s+Submit deployment\s+blog\s+Succeeded\s+Verified/));
  await inspect(page, "audit");
  await page.getByRole("button", { name: "Details" }).click();
  await expect.poll(() => page.getByRole("dialog").innerText()).toMatch(/127\.0\.0\.1.*Module\s+static-site/s);
  await press(page, "Close");

  await page.unrouteAll({ behavior: "ignoreErrors" });
  await page.evaluate(() => {
    crypto.subtle.importKey = () => Promise.reject(new DOMException("no Ed25519", "NotSupportedError"));
  });
  await expect.poll(rows(page)).toEqual(like(/Not checked/));
});
