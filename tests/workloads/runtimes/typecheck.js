// node typecheck.js SECONDS: has the TypeScript compiler check its own declarations, again and again.
"use strict";
const ts = require("/usr/share/nodejs/typescript");

function check() {
  const program = ts.createProgram(["/usr/share/nodejs/typescript/lib/typescript.d.ts"], { noEmit: true, types: [] });
  return ts.getPreEmitDiagnostics(program).length;
}

for (const end = Date.now() + 1000 * process.argv[2]; Date.now() < end; ) check();
