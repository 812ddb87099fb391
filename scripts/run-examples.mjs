// Each example checks its own outcome, and exits by itself.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";

for (const file of readdirSync("examples").filter((name) => name.endsWith(".mjs"))) {
  console.log(`\nexamples/${file}`);
  execFileSync(process.execPath, [`examples/${file}`], { stdio: "inherit", timeout: 180_000 });
}
