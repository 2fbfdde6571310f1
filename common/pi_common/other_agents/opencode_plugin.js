// Written by pi-host, which renews it at each install. It puts OpenCode's tool calls to one package's hooks.
import { spawn } from "node:child_process";

const HOOKS = [];

/** Runs one hook's line with an event on stdin, and gives its answer. It rejects unless that exits with 0. */
function ask(hook, event) {
  return new Promise((resolve, reject) => {
    const child = spawn("/bin/sh", ["-c", `exec ${hook.line}`], { cwd: event.cwd, timeout: hook.seconds * 1000 });
    const said = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"]) {
      child[stream].setEncoding("utf8").on("data", (text) => {
        said[stream] += text;
      });
    }
    child.on("error", reject);
    child.on("close", (code) => {
      if (code === 0) resolve(said.stdout);
      else reject(new Error(said.stderr.trim() || `${hook.line} did not run to its end.`));
    });
    child.stdin.on("error", () => {}); // its exit says what went wrong
    child.stdin.end(JSON.stringify(event));
  }).then(JSON.parse);
}

export const PiHostHooks = async ({ directory }) => {
  let servers = [];
  const contexts = new Map(); // by call: what hooks said before it, for the model to read with its result
  const on = (event) => HOOKS.filter((hook) => hook.event === event);
  const eventOf = (call, args) => ({
    session_id: call.sessionID,
    cwd: directory,
    tool_name: call.tool,
    tool_use_id: call.callID,
    tool_input: args ?? {},
    mcp_servers: servers,
  });
  return {
    config: async (config) => {
      servers = Object.keys(config.mcp ?? {});
    },
    "tool.execute.before": async (call, { args }) => {
      const said = [];
      for (const hook of on("PreToolUse")) {
        const answer = await ask(hook, eventOf(call, args)); // which blocks the call if it rejects
        if (answer.context) said.push(answer.context);
        if (!answer.args) continue;
        for (const key of Object.keys(args)) delete args[key]; // OpenCode goes on with this very object
        Object.assign(args, answer.args);
      }
      if (said.length) contexts.set(call.callID, said);
    },
    "tool.execute.after": async (call, result) => {
      const said = contexts.get(call.callID) ?? [];
      contexts.delete(call.callID);
      const isMcp = Array.isArray(result.content);
      for (const hook of on("PostToolUse")) {
        const event = { ...eventOf(call, call.args), tool_response: isMcp ? result.content : result.output };
        const answer = await ask(hook, event).catch(() => ({}));
        if (answer.context) said.push(answer.context);
        if (answer.output === undefined) continue;
        if (isMcp) result.content = [{ type: "text", text: answer.output }];
        else result.output = answer.output;
      }
      for (const text of said) {
        if (isMcp) result.content.push({ type: "text", text });
        else result.output += `\n\n${text}`;
      }
    },
  };
};
