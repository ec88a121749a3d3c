import { watchBuild } from "gatehouse-web-sdk";
import { expect } from "vitest";
import {
  alert,
  builds,
  button,
  errorAt,
  inspect,
  like,
  link,
  press,
  pressByKeyboard,
  reaches,
  requestRows,
  rows,
  test,
} from "./browser.js";
import { collect, database, deploy, site } from "./testbed.js";

test("credentials can be revealed and copied, actions take params, and history shows what came of each", async ({
  demo,
  visit,
}) => {
  const id = await deploy(demo.as("alice"), database);
  const permissions = ["clipboard-read", "clipboard-write"];
  const page = await visit("Alice", `/deployments/${id}`, { permissions });
  await reaches(page, "Active");
  expect(await link(page, "Open site").count()).toBe(0);
  expect(await page.content()).not.toContain("ann's secret");
  await pressByKeyboard(page, button(page, "Reveal"));
  await pressByKeyboard(page, button(page, "Copy Ann"));
  await page.getByText("Copied").waitFor();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe("ann's secret");
  await inspect(page, "credentials");
  await button(page, "Hide").click();
  expect(await page.content()).not.toContain("ann's secret");

  await pressByKeyboard(page, button(page, "Backup"));
  await builds(page).filter({ hasText: "Backup Failed" }).waitFor();
  expect(await page.locator(":focus").innerText()).toBe("Backup");

  await pressByKeyboard(page, link(page, "Restore…"));
  await page.getByLabel("Snapshot").fill("far too long a name");
  await page.keyboard.press("Enter");
  await expect.poll(errorAt(page, "params.snapshot")).toEqual(["Use at most 10 characters."]);
  await inspect(page, "action");
  await page.getByLabel("Snapshot").fill("monday");
  await page.keyboard.press("Enter");
  await page.getByRole("log").getByText("Restored monday").waitFor();

  await press(page, "Delete");
  await reaches(page, "Failed");
  await expect
    .poll(requestRows(page))
    .toEqual(
      like(
        /Delete deployment\s+Failed/,
        /Restore\s+Succeeded/,
        /Restore\s+Invalid/,
        /Backup\s+Failed/,
        /credentials\s+Succeeded/,
        /Succeeded/,
      ),
    );
  expect(await rows(page)()).toContainEqual(expect.stringMatching(/System\s+Backup finished\s+Failed/));
  await pressByKeyboard(page, button(builds(page).filter({ hasText: "Backup" }), "Show log"));
  await page.getByRole("log").getByText("No space is left.").waitFor();
  await inspect(page, "failed");
});

test("every unfinished build stays in view, with a readable live log", async ({ demo, visit }) => {
  const { deployments } = demo.as("alice");
  const deploymentId = await deploy(demo.as("alice"), database);
  const submit = (outcome: string) =>
    deployments.submitDeployment({ ...database, deploymentId, config: { ...database.config, outcome } });
  const page = await visit("Alice", `/deployments/${deploymentId}`);
  await reaches(page, "Active");
  await submit("wait-and-fail");
  for (let i = 0; i < 5; i++) await submit("succeed");

  const running = builds(page).filter({ hasText: "Running" });
  await expect.poll(() => button(page, "Cancel build").count()).toBe(6);
  await expect.poll(() => running.getByRole("log").innerText()).toBe("Starting <b>é</b>\n100%\n");
  expect(await running.getByText("Starting").getAttribute("class")).toBe("ansi-green bold");
  await inspect(page, "building");

  await pressByKeyboard(page, button(builds(page).first(), "Cancel build"));
  await builds(page).first().getByText("Canceled", { exact: true }).waitFor();
  expect(await builds(page).first().locator("xpath=descendant-or-self::*").and(page.locator(":focus")).count()).toBe(1);

  await demo.release();
  await press(page, "Show all 7 builds");
  await builds(page).nth(5).getByText("It did not succeed").waitFor();
  await expect.poll(rows(page)).toContainEqual(expect.stringMatching(/Submit deployment\s+Failed/));
});

test("pages follow changes made elsewhere, and say when a call fails", async ({ demo, visit }) => {
  const alice = demo.as("alice");
  const deploymentId = await deploy(alice, site);
  const act = async (action: string) => {
    const { build } = await alice.deployments.deploymentAction({ deploymentId, action });
    await collect(watchBuild(alice, { buildId: build?.id ?? "" }));
  };
  const page = await visit("Alice");
  await expect.poll(rows(page)).toEqual(like(/Active/));
  await act("suspend");
  await expect.poll(rows(page)).toEqual(like(/Suspended/));

  await page.route("**/GetModule*", (route) => route.abort());
  await pressByKeyboard(page, link(page, "blog"));
  await alert(page, "The module's actions can't be shown.");
  await page.unrouteAll();
  await button(page, "Resume").waitFor();

  await page.route("**/DeploymentAction", (route) => route.abort());
  await press(page, "Resume");
  await alert(page, "can't be reached");
  await act("resume");
  await reaches(page, "Active");
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);

  await press(page, "Delete");
  await page.getByRole("heading", { name: "blog (deleted)" }).waitFor();
  await expect.poll(rows(page)).toContainEqual(expect.stringContaining("Delete deployment"));
  await inspect(page, "deleted");
});
