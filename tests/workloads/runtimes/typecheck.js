// node typecheck.js CPU_SECONDS: has the TypeScript compiler check its own declarations, again and again.
"use strict";
const ts = require("/usr/share/nodejs/typescript");

function check() {
  const program = ts.createProgram(["/usr/share/nodejs/typescript/lib/typescript.d.ts"], { noEmit: true, types: [] });
  return ts.getPreEmitDiagnostics(program).length;
}

while (process.cpuUsage().user < 1e6 * process.argv[2]) check();
