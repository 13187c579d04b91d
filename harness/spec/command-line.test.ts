// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell expansions
import { execaSync } from "execa";
import fc from "fast-check";
import { expect, test } from "vitest";
import { argvOf, parseCommand, processCount } from "./command-line.ts";

const env = { A: "two words; $(false) * 'x'", A_FILE: "f", SPOTCHECK_CHECKPOINT_DIR: "/a b" };

test("the words equal what a shell makes of the script, and no value is read as syntax", () => {
  const piece = fc.constantFrom(
    "x",
    "$A",
    "${A}",
    "$A_FILE",
    '"$A y"',
    "'$A'",
    "\\$A",
    "''",
    '"\\"\\n"',
    "'\\'",
    "{checkpoint_dir}",
    "'{checkpoint_dir}'",
    "a#b",
  );
  const word = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join("-"));
  const property = fc.property(fc.array(word, { minLength: 1, maxLength: 4 }), (words) => {
    const line = parseCommand(`printf '%s\\0' ${words.join(" ")}`);
    expect(argvOf(line, env).slice(2)).toEqual(
      execaSync("/bin/sh", ["-c", line.script], { env }).stdout.split("\0").slice(0, -1),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
  expect(argvOf(parseCommand("echo $A"), env)).toEqual(["echo", env.A]);
});

test("only the variables that it really needs are listed", () => {
  expect(parseCommand("run $HOSTS_FILE '$NO' ${OK:-1} # $COMMENT").variables).toEqual(["HOSTS_FILE"]);
  expect(parseCommand("for n in 1 2; do echo $n $A; done").variables).toEqual(["A"]);
});

test("lines continue when they are indented, end in a backslash or start with a flag", () => {
  expect(argvOf(parseCommand("a b\n  c \\\nd\n--e\n"), {})).toEqual(["a", "b", "c", "d", "--e"]);
  expect(argvOf(parseCommand("a\nb"), {})).toEqual(["/bin/sh", "-ec", "a\nb"]);
});

const outputOf = (script: string) => execaSync("/bin/sh", ["-ec", script]).stdout;

test.for([
  "if true; then\n  echo first\n  echo second\nfi",
  "if false\nthen\n  echo no\nelse echo first\n  echo second\n  fi",
  "for n in 1 2; do\n\techo first $n\n\n\tif true; then echo inner\n\t\techo second\n\tfi\ndone\necho last",
  "case a in\n  a|b) echo first\n     echo second;;\n  *)\n    echo no\n    ;;\nesac",
  "train() {\n  echo first # it's a comment\n  echo second\n}\ntrain",
  "{ echo first\n  echo second; }\n(echo third\n  echo fourth)",
  "true &&\n  echo first\n  echo second",
  "cat <<END\nfirst\n  second\n- third\nEND\necho last",
  "echo 'first\n  second\n-third'",
  "  echo first\n  echo second",
])("%j runs as a shell runs it", (command) => {
  expect(outputOf(parseCommand(command).script)).toBe(outputOf(command));
});

test("a command inside a block goes on in lines that are indented further, or start with a flag", () => {
  const command = "if true; then\n  echo a\n    b\n  --c\n  echo 'd; then'\n    e\nfi";
  expect(outputOf(parseCommand(command).script)).toBe("a b --c\nd; then e");
});

test.for([
  ["mpirun --np 2 python t.py -n 9", 2],
  ["/usr/bin/mpirun -x A -np 4 ./t", 4],
  ["mpirun -n 3 t", 3],
  ["torchrun --nnodes=2 --nproc-per-node 4 t.py", 8],
  ["python -m torch.distributed.run --nproc_per_node=2 t.py --nnodes 5", 2],
  ["python t.py -n 9", 1],
] as const)("%s starts %i", ([command, count]) => {
  expect(processCount(command.split(" "))).toBe(count);
});
