// Starts `headwater lsp`, and starts it again when its settings change. All features are the server's.
const { existsSync } = require("node:fs");
const { join } = require("node:path");
const { window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

function command(folder) {
  const inVenv = folder && join(folder, ".venv", process.platform === "win32" ? "Scripts/headwater.exe" : "bin/headwater");
  return workspace.getConfiguration("headwater").get("path") || (inVenv && existsSync(inVenv) ? inVenv : "headwater");
}

async function start() {
  const folder = workspace.workspaceFolders?.[0]?.uri.fsPath;
  const args = ["lsp", ...workspace.getConfiguration("headwater").get("arguments")];
  // By name and not by language, since other extensions give .sql files languages of their own.
  const documentSelector = [{ scheme: "file", pattern: "**/*.{sql,yml,yaml}" }];
  client = new LanguageClient("headwater", "Headwater", { command: command(folder), args, options: { cwd: folder } }, { documentSelector });
  try {
    await client.start();
  } catch {
    window.showErrorMessage("`headwater lsp` did not start. Install 'headwater[lsp]', or set headwater.path.");
  }
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

exports.activate = (context) => {
  const restart = (change) => change.affectsConfiguration("headwater") && stop().then(start);
  context.subscriptions.push(workspace.onDidChangeConfiguration(restart));
  return start();
};

exports.deactivate = stop;
