import { existsSync, readFileSync } from "node:fs";
import { chmod } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "spotcheck/vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/python-project.ts";

const PYTEST = ["-m", "pytest", "-q"];

test("verify returns a typed report, and the assertion prints the finding", async ({ python, folder }) => {
  const tests = `
    import pathlib, pytest, spotcheck

    def train(which):
        return ["python", pathlib.Path("train.py"), "{checkpoint_dir}", which]

    def test_sound(spotcheck_verify):
        report = spotcheck_verify(train("sound"), max_seconds=200, baseline=None)
        assert report and report.findings == () and report.page.is_file()
        spotcheck.assert_survives(report)

    def test_broken(spotcheck_verify):
        report = spotcheck_verify(train("broken"))
        [finding] = report.findings
        assert not report and (finding.kind, finding.accepted) == ("diverged", False)
        spotcheck.assert_survives(report)

    def test_on_a_cluster(spotcheck_verify):
        report = spotcheck_verify(
            train("sound"), resume_as=train("sound"), scheduler="kubernetes", storage="gcsfuse", faults=["kill"]
        )
        assert report and "disk-full" in report.text

    def test_bad_input():
        with pytest.raises(spotcheck.InputError, match='"max_second". Did you mean "max_seconds"'):
            spotcheck.verify(train("sound"), max_second=1)
        with pytest.raises(spotcheck.InputError, match="max_seconds: .*expected number"):
            spotcheck.verify(train("sound"), max_seconds="soon")
        with pytest.raises(spotcheck.InputError, match="env.numWorkers: "):
            spotcheck.verify(train("sound"), env={"numWorkers": ["2"]})
        with pytest.raises(spotcheck.InputError, match="list of words"):
            spotcheck.verify("python train.py")

    def test_the_worker_client_is_there():
        assert spotcheck.failure_budget(default=7)(lambda: 1 / 0)() == 7
        assert set(spotcheck.worker.__all__) <= set(spotcheck.__all__)`;
  const { all } = await python(await folder({ "train.py": programOf({}), "test_it.py": tests }), PYTEST);
  expect(all).toMatch(
    /AssertionError: diverged after any kill: .* not restored\n.*loss differs at step.*Report: .*1 failed, 4 passed/s,
  );
});

test("the cloud fixture takes boto3's jobs, judges them, and leaves no trace", async ({ python, folder }) => {
  const tests = `
    import os, runpy, sys, boto3, pytest

    @pytest.mark.spotcheck_scenario(spotInterruptions=[{"afterStep": 13}])
    @pytest.mark.parametrize("job", ["resumes", "starts-over"])
    def test_job(spotcheck_cloud, monkeypatch, job):
        assert "AWS_PROFILE" not in os.environ
        monkeypatch.setattr(sys, "argv", ["launch.py", job])
        runpy.run_path("launch.py")
        spotcheck_cloud.assert_jobs_resumed()

    def test_afterwards():
        assert (boto3.DEFAULT_SESSION, os.environ["AWS_PROFILE"]) == (None, "real")
        assert "AWS_ENDPOINT_URL" not in os.environ`;
  const launcher = readFileSync(join(CHECKOUT, "fixtures/clients/spot_jobs.py"), "utf8");
  const { all } = await python(await folder({ "launch.py": launcher, "test_it.py": tests }), PYTEST, {
    AWS_PROFILE: "real",
  });
  expect(all).toMatch(/FAIL starts-over.*Attempt 2 started over.*1 failed, 2 passed/s);
});

test("the cloud fixture stops a client that was made before the test", async ({ python, folder, session }) => {
  const tests = `
    import boto3

    early = boto3.client("s3")

    def test_early(spotcheck_cloud):
        try:
            early.create_bucket(Bucket="real", CreateBucketConfiguration={"LocationConstraint": "us-west-2"})
        except Exception:
            pass

    def test_afterwards():
        assert "real" not in [bucket["Name"] for bucket in early.list_buckets()["Buckets"]]`;
  // This session stands for the user's own account.
  const { all } = await python(await folder({ "test_it.py": tests }), PYTEST, session.environment);
  expect(all).toMatch(/Failed: spotcheck_cloud stopped a call to 127.0.0.1.*inside the test.*1 failed, 1 passed/s);
});

test("a Node that is missing or too old gets the remedy", async ({ python, folder }) => {
  const old = await folder({ node: "#!/bin/sh\necho v20.9.0" });
  await chmod(join(old, "node"), 0o755);
  const withNodeIn = (PATH: string) => python(old, ["-m", "spotcheck", "--version"], { PATH });
  expect(await withNodeIn(old)).toMatchObject({
    exitCode: 2,
    all: expect.stringMatching(/needs Node 20.19 or later, and .* is v20.9.0. Get one with/),
  });
  expect((await withNodeIn(await folder({}))).all).toMatch(/none on PATH. Get one with/);
});

test("init writes a pytest test into a Python project, and it passes", async ({ python, folder }) => {
  const cwd = await folder({ "pyproject.toml": "", "tests/conftest.py": "" });
  expect((await python(cwd, ["-m", "spotcheck", "init"])).all).toContain("Wrote tests/test_resume.py");
  expect(existsSync(join(cwd, "resume.test.ts"))).toBe(false);
  expect((await python(join(cwd, "tests"), PYTEST)).all).toContain("1 passed");
});

test("an estimator's script can import the worker client, unless it has its own", async ({ program }) => {
  const source = 'import os, spotcheck\nprint("got", spotcheck.fetch_checkpoint("/a/path"))';
  const own = { "train.py": source, "spotcheck.py": 'fetch_checkpoint = lambda _: "its own"' };
  const runs = await Promise.all([source, own].map(async (files) => (await program(files)).fit()));
  expect(runs.map(({ logs }) => logs.find((line) => line.startsWith("got")))).toEqual(["got /a/path", "got its own"]);
});
