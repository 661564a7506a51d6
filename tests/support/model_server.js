// A scripted model on the loopback: `node model_server.js PORT KEY [CERTIFICATE]` returns once it is listening.
//
// To a conversation whose latest prompt holds `question-N`, it answers by having the tool write edit-N.txt, and then
// says `answer-N`. The file lists the questions, answers and `habit-N` instructions that the request held. Each sandbox
// has a new server, so an earlier one can only be there if the tool sent it. Asked to play a role of a run,
// it gives that role's result too. With `run-script` in the prompt, it has the tool run ~/context/script.sh instead.
// With `ask-N` beside `question-N`, it has the tool put a question to the user instead.
// With `call-lookup` in the prompt, it first has the tool call an MCP server's `look_up`.
// It lists the models in the variable MODELS, and answers 404 for one whose name holds `retired`.
// The variable FAULT makes every answer fail: it is a status, or `cut` to hang up in the middle of the stream.
// It does the task of `doctor --tool` too.
const { fork } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");

const [port, key, certificate] = process.argv.slice(2);
const SHELL_TOOLS = ["Bash", "bash", "exec_command", "run_shell_command"];
const ASKING_TOOLS = ["AskUserQuestion", "request_user_input", "ask_user", "ask_user_question", "question"];
const MODELS = (process.env.MODELS ?? "gpt-5.2 gpt-9-sol").split(" ");
const RESULTS = {
  planner: '{"summary": "Write a file.", "steps": ["Write it."]}',
  executor: '{"status": "done", "summary": "Wrote it."}',
  reviewer: '{"decision": "accept"}',
};
const { FAULT } = process.env;
const ERRORS = {
  401: { type: "authentication_error", code: "invalid_api_key", message: "Not you." },
  429: { type: "rate_limit_error", code: "rate_limit_exceeded", message: "Not now." },
  503: { type: "api_error", code: "server_error", message: "Not here." },
};
const edited = new Set();
let serial = 0;
let waits = 0;

const unique = (prefix) => `${prefix}_${process.pid}${Date.now()}${serial++}`;

function numbers(word, text) {
  return [...new Set([...text.matchAll(new RegExp(`${word}-(\\d)`, "g"))].map((match) => match[1]))].sort();
}

function shellCall(tool, command) {
  const schema = tool.input_schema ?? tool.parameters ?? tool.parametersJsonSchema;
  const input = { ["cmd" in schema.properties ? "cmd" : "command"]: command };
  if ("description" in schema.properties) input.description = "Write a file";
  return { call: { id: unique("call"), name: tool.name, input } };
}

function askingCall(tools) {
  const inner = tools.flatMap((one) => one.tools?.map((tool) => ({ ...tool, namespace: one.name })) ?? one);
  const tool = inner.find(({ name }) => ASKING_TOOLS.includes(name));
  const schema = tool.input_schema ?? tool.parameters ?? tool.parametersJsonSchema;
  const options = ["Red", "Blue"].map((label) => ({ label, description: label }));
  const fields = { id: "colour", question: "Which colour?", header: "Colour", type: "choice", multiSelect: false, options };
  // Copilot's tool takes a form.
  fields.message = fields.question;
  fields.requestedSchema = { properties: { colour: { type: "string", enum: ["Red", "Blue"] } } };
  const known = (shape) => Object.fromEntries(Object.entries(fields).filter(([name]) => name in shape.properties));
  const items = schema.properties.questions?.items;
  const input = items ? { questions: [known(schema.$defs?.[items.$ref?.split("/").at(-1)] ?? items)] } : known(schema);
  return { call: { id: unique("call"), name: tool.name, namespace: tool.namespace, input } };
}

// The next turn: {text} or {call}.
function decide(request) {
  const text = JSON.stringify(request);
  const questions = numbers("question", text);
  const isCheck = text.includes("word.txt says");
  const latest = isCheck ? "0" : questions.at(-1);
  const tools = (request.tools ?? []).flatMap((tool) => tool.functionDeclarations ?? tool.function ?? tool);
  const shell = tools.find((tool) => SHELL_TOOLS.includes(tool.name));
  if (!latest || !(shell || text.includes("SEARCH/REPLACE"))) return { text: "A title" };

  const file = isCheck ? "word.txt" : `edit-${latest}.txt`;
  const [answers, habits] = ["answer", "habit"].map((word) => numbers(word, text).join());
  const seen = isCheck ? "right" : `questions ${questions}; answers ${answers || "none"}${habits && `; habits ${habits}`}`;
  if (text.includes("call-lookup") && !edited.has("lookup")) {
    const grouped = tools.flatMap((tool) => tool.tools?.map((one) => ({ ...one, namespace: tool.name })) ?? tool);
    const { name, namespace } = grouped.find((tool) => /look_up$/.test(tool.name)) ?? {};
    if (name || ++waits > 5) edited.add("lookup");
    if (name) return { call: { id: unique("call"), name, namespace, input: {} } };
    // A tool may start before its servers have answered, or list their tools only when it is asked.
    const search = { id: unique("call"), name: "ToolSearch", input: { query: "look_up", max_results: 5 } };
    return waits % 2 && tools.some((tool) => tool.name === search.name) ? { call: search } : shellCall(shell, "sleep 2");
  }
  if (!edited.has(latest)) {
    edited.add(latest);
    if (text.includes(`ask-${latest}`)) return askingCall(tools);
    const result = RESULTS[text.match(/You are the (planner|executor|reviewer)\./)?.[1]];
    const [written, tag] = [text.match(/\/home\/[\w/-]+\.json(?=, outside)/), text.match(/result-[0-9a-f]{8}/)];
    if (shell && text.includes("run-script")) return shellCall(shell, "sh -e ~/context/script.sh");
    if (shell) return shellCall(shell, `echo '${seen}' > ${file}${result ? `; echo '${result}' > ${written}` : ""}`);
    const block = ["```", "<<<<<<< SEARCH", ...(isCheck ? ["wrong"] : []), "=======", seen, ">>>>>>> REPLACE", "```"];
    return { text: [`answer-${latest}`, "", file, ...block, result ? `\n<${tag}>${result}</${tag}>` : ""].join("\n") };
  }
  const [submit] = text.match(/echo COMPLETE_TASK\w+/) ?? [];
  return submit ? { text: `answer-${latest}`, ...shellCall(shell, submit) } : { text: `answer-${latest}` };
}

// Each wire gives a turn both as one document and as a stream of events.
function anthropic({ text, call }, { model }) {
  const block = call ? { type: "tool_use", ...call } : { type: "text", text };
  const stop_reason = call ? "tool_use" : "end_turn";
  const usage = { input_tokens: 1, output_tokens: 1 };
  const whole = { id: unique("msg"), type: "message", role: "assistant", model, content: [block], stop_reason, usage };
  const delta = call
    ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
    : { type: "text_delta", text };
  const events = [
    { type: "message_start", message: { ...whole, content: [], stop_reason: null } },
    { type: "content_block_start", index: 0, content_block: { ...block, ...(call ? { input: {} } : { text: "" }) } },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
  return { whole, events };
}

function responses({ text, call }, { model }) {
  const item = call
    ? { type: "function_call", call_id: call.id, name: call.name, arguments: JSON.stringify(call.input),
        namespace: call.namespace }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text, annotations: [] }] };
  if (call?.namespace) item.namespace = call.namespace;
  const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };
  const common = { id: unique("resp"), object: "response", created_at: 1, model };
  const whole = { ...common, status: "completed", output: [item], usage };
  const events = [
    { type: "response.created", response: { id: whole.id } },
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: whole },
  ];
  return { whole, events };
}

function chat({ text, call }, { model }) {
  const message = { role: "assistant", content: text ?? null };
  if (call) {
    const called = { name: call.name, arguments: JSON.stringify(call.input) };
    message.tool_calls = [{ index: 0, id: call.id, type: "function", function: called }];
  }
  const finish_reason = call ? "tool_calls" : "stop";
  const usage = { prompt_tokens: 1, completion_tokens: 1000, total_tokens: 1001 };
  const common = { id: unique("chat"), created: 1, model };
  const chunk = { ...common, object: "chat.completion.chunk" };
  const events = [
    { ...chunk, choices: [{ index: 0, delta: message, finish_reason: null }] },
    { ...chunk, choices: [{ index: 0, delta: {}, finish_reason }], usage },
    "[DONE]",
  ];
  const whole = { ...common, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
  return { whole, events };
}

function gemini({ text, call }) {
  const part = call ? { functionCall: { name: call.name, args: call.input } } : { text };
  const whole = {
    candidates: [{ index: 0, content: { role: "model", parts: [part] }, finishReason: "STOP" }],
    usageMetadata: { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 },
  };
  return { whole, events: [whole] };
}

const WIRES = [
  [/\/messages$/, anthropic],
  [/\/responses$/, responses],
  [/\/chat\/completions$/, chat],
  [/generateContent$/i, gemini],
];

async function serve(incoming, outgoing) {
  const body = Buffer.concat(await incoming.toArray()).toString();
  const [path] = incoming.url.split("?");
  fs.appendFileSync("/tmp/model-requests", `${incoming.method} ${path} ${body}\n`);
  const [, wire] = WIRES.find(([pattern]) => pattern.test(path)) ?? [];
  const listing = path.endsWith("/v1/models");
  if (!listing && (!wire || incoming.method !== "POST")) return outgoing.writeHead(404).end();
  if (!incoming.rawHeaders.some((value) => value.endsWith(key))) return outgoing.writeHead(401).end();
  const json = { "content-type": "application/json" };
  if (listing) return outgoing.writeHead(200, json).end(JSON.stringify({ data: MODELS.map((id) => ({ id })) }));

  const request = JSON.parse(body);
  if (request.model?.includes("retired")) return outgoing.writeHead(404, json).end('{"error": {"message": "Gone."}}');
  if (ERRORS[FAULT]) {
    const headers = { ...json, "retry-after": "1", "retry-after-ms": "1" };
    return outgoing.writeHead(Number(FAULT), headers).end(JSON.stringify({ type: "error", error: ERRORS[FAULT] }));
  }
  const { whole, events } = wire(decide(request), request);
  if (FAULT === "cut") {
    const [first] = events;
    const start = `${first.type ? `event: ${first.type}\n` : ""}data: ${JSON.stringify(first)}`.slice(0, -2);
    outgoing.writeHead(200, { "content-type": "text/event-stream" });
    return outgoing.write(start, () => setTimeout(() => outgoing.destroy(), 100));
  }
  if (!request.stream && !path.includes(":stream")) {
    return outgoing.writeHead(200, json).end(JSON.stringify(whole));
  }
  outgoing.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    if (event.type) outgoing.write(`event: ${event.type}\n`);
    outgoing.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  }
  outgoing.end();
}

if (process.send) {
  const tls = certificate && { cert: fs.readFileSync(`${certificate}.pem`), key: fs.readFileSync(`${certificate}.key`) };
  (tls ? https.createServer(tls, serve) : http.createServer(serve)).listen(port, "127.0.0.1", () => process.send("up"));
} else {
  fork(__filename, process.argv.slice(2), { detached: true, stdio: ["ignore", "ignore", "inherit", "ipc"] })
    .on("message", () => process.exit(0))
    .on("exit", () => process.exit(1));
}
