// Reads "keep MB" and "churn MB", and answers each with "done".
const kept = [];

function keepOrders(megabytes) {
  for (let i = 0; i < megabytes; i++) kept.push(new Array(131072).fill(i + 0.5));
}

function renderReport(megabytes) {
  for (let i = 0; i < megabytes / 50; i++) {
    Buffer.alloc(50 << 20, 1);
    gc();
  }
  gc();
}

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [word, size] = line.split(" ");
  (word === "keep" ? keepOrders : renderReport)(Number(size));
  console.log("done");
});
