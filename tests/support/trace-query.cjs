#!/usr/bin/env node
// Runs SQL over a trace in Perfetto's trace processor, and prints one JSON array of rows a line for each query.
//
//     node trace-query.cjs ENGINE_DIR TRACE SQL...
//
// ENGINE_DIR is a build of the Perfetto UI: it has engine_bundle.js and trace_processor*.wasm.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

// Field numbers and enums of Perfetto's trace_processor.proto.
const STREAM = { message: 1 };
const RPC = {
  sequence: 1,
  request: 2,
  fatalError: 5,
  traceData: 101,
  queryArgs: 103,
  appendResult: 201,
  queryResult: 203,
};
const METHOD = { appendTraceData: 1, finalizeTraceData: 2, query: 3 };
const APPEND_RESULT = { error: 2 };
const QUERY_ARGS = { sql: 1 };
const QUERY_RESULT = { columnNames: 1, error: 2, batch: 3 };
const BATCH = { cellTypes: 1, integers: 2, floats: 3, blobs: 4, strings: 5 };
const CELL = { null: 1, integer: 2, float: 3, string: 4, blob: 5 };

const APPEND_BYTES = 8 << 20;

class Reader {
  constructor(bytes) {
    this.rest = bytes;
  }

  take(count) {
    const taken = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return taken;
  }

  varint() {
    const groups = this.take(this.rest.findIndex((byte) => byte < 0x80) + 1);
    return groups.reduceRight((high, byte) => (high << 7n) | BigInt(byte & 0x7f), 0n);
  }
}

/** Returns a function from a field's number to its values. */
function decode(bytes) {
  const reader = new Reader(bytes);
  const byWireType = {
    0: () => reader.varint(),
    1: () => reader.take(8),
    2: () => reader.take(Number(reader.varint())),
    5: () => reader.take(4),
  };
  const values = [];
  while (reader.rest.length > 0) {
    const key = Number(reader.varint());
    (values[key >> 3] ??= []).push(byWireType[key & 7]());
  }
  return (field) => values[field] ?? [];
}

/** `message` maps field numbers to numbers, strings or bytes. */
function encode(message) {
  const varint = (number) =>
    number < 0x80 ? [number] : [(number % 0x80) | 0x80, ...varint(Math.floor(number / 0x80))];
  const parts = Object.entries(message).flatMap(([field, value]) => {
    if (typeof value === "number") return [[...varint(field * 8), ...varint(value)]];
    return [[...varint(field * 8 + 2), ...varint(Buffer.byteLength(value))], value];
  });
  return Buffer.concat(parts.map((part) => Buffer.from(part)));
}

function failOn(errors) {
  const text = errors.join("");
  if (text) throw new Error(text);
}

/** Starts the engine in a context that looks like a web worker, and returns a function that calls it. */
async function startEngine(folder) {
  const worker = vm.createContext({
    WorkerGlobalScope: class {},
    XMLHttpRequest: class {
      open(_method, url) {
        this.file = path.join(folder, path.basename(url));
      }
      send() {
        this.response = fs.readFileSync(this.file);
      }
    },
    location: { href: "worker" },
    console: { log() {}, warn() {}, error: console.error },
    TextDecoder,
    performance,
    crypto: globalThis.crypto,
    setTimeout,
    clearTimeout,
  });
  vm.runInContext("globalThis.self = globalThis", worker);
  vm.runInContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);
  // It compiles synchronously and finishes starting in promise callbacks, which all run before the next task.
  await new Promise(setImmediate);

  const replies = [];
  const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
  worker.onmessage({ data: port });
  const WorkerBytes = vm.runInContext("Uint8Array", worker);
  let sequence = 0;
  return (method, args) => {
    const request = encode({ [RPC.sequence]: sequence++, [RPC.request]: method, ...args });
    // The engine has sent all its replies by the time that this returns.
    port.onmessage({ data: new WorkerBytes(encode({ [STREAM.message]: request })) });
    const messages = decode(Buffer.concat(replies.splice(0)))(STREAM.message).map(decode);
    failOn(messages.length > 0 ? messages.flatMap((message) => message(RPC.fatalError)) : ["the engine did not reply"]);
    return (field) => messages.flatMap((message) => message(field)).map(decode);
  };
}

function load(call, trace) {
  for (let at = 0; at < trace.length; at += APPEND_BYTES) {
    const replies = call(METHOD.appendTraceData, { [RPC.traceData]: trace.subarray(at, at + APPEND_BYTES) });
    failOn(replies(RPC.appendResult).flatMap((result) => result(APPEND_RESULT.error)));
  }
  call(METHOD.finalizeTraceData);
}

/** Each cell as JSON text, so that 64-bit integers stay exact. */
function cellsOf(batch) {
  const packed = (field) => Buffer.concat(batch(field));
  const integers = new Reader(packed(BATCH.integers));
  const floats = new Reader(packed(BATCH.floats));
  const strings = packed(BATCH.strings).toString().split("\0").values();
  const blobs = batch(BATCH.blobs).values();
  const next = {
    [CELL.null]: () => "null",
    [CELL.integer]: () => String(BigInt.asIntN(64, integers.varint())),
    [CELL.float]: () => JSON.stringify(floats.take(8).readDoubleLE()),
    [CELL.string]: () => JSON.stringify(strings.next().value),
    [CELL.blob]: () => JSON.stringify(blobs.next().value.toString("hex")),
  };
  return Array.from(packed(BATCH.cellTypes), (type) => next[type]());
}

function query(call, sql) {
  const results = call(METHOD.query, { [RPC.queryArgs]: encode({ [QUERY_ARGS.sql]: sql }) })(RPC.queryResult);
  const all = (field) => results.flatMap((result) => result(field));
  failOn(all(QUERY_RESULT.error));
  const width = all(QUERY_RESULT.columnNames).length;
  const cells = all(QUERY_RESULT.batch).map(decode).flatMap(cellsOf);
  const rows = [];
  for (let at = 0; at < cells.length; at += width) rows.push(`[${cells.slice(at, at + width)}]`);
  return `[${rows}]`;
}

async function main([folder, trace, ...queries]) {
  if (queries.length === 0) throw new Error("usage: trace-query.cjs ENGINE_DIR TRACE SQL...");
  const call = await startEngine(folder);
  load(call, fs.readFileSync(trace));
  for (const sql of queries) console.log(query(call, sql));
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`trace-query: ${error.message}`);
  process.exitCode = 1;
});
