// The frames of the running code, as lines of the files that people wrote.

const { existsSync, readFileSync } = require("node:fs");
const { SourceMap, findSourceMap } = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");

/**
 * @typedef {{ file: string, line: number, column: number }} Position
 * @typedef {Position & { isUsers: boolean }} Frame
 */

const DEEPEST = 60;

/** @type {Map<string, Frame | undefined>} */
const known = new Map();
/** Each with the address that its sources are relative to. @type {Map<string, [SourceMap, URL] | undefined>} */
const maps = new Map();

/** @param {string} file */
function pathOf(file) {
  return file.startsWith("file:") ? fileURLToPath(file) : file;
}

/** @param {string} file */
function isUsers(file) {
  return path.isAbsolute(file) && !file.includes("/node_modules/");
}

/** @param {string} file @returns {[SourceMap, URL] | undefined} */
function readMap(file) {
  const url = pathToFileURL(file);
  const loaded = findSourceMap(file);
  if (loaded) return [loaded, url];
  const link = [...readFileSync(file, "utf8").matchAll(/^\/\/# sourceMappingURL=(\S+)/gm)].at(-1)?.[1];
  if (!link) return;
  if (link.startsWith("data:")) return [new SourceMap(JSON.parse(atob(link.slice(link.indexOf(",") + 1)))), url];
  const own = new URL(link, url);
  return existsSync(own) ? [new SourceMap(JSON.parse(readFileSync(own, "utf8"))), own] : undefined;
}

/** There is none for a helper that a compiler has added. @param {Position} position */
function throughItsMap(position) {
  if (!maps.has(position.file)) maps.set(position.file, existsSync(position.file) ? readMap(position.file) : undefined);
  const [map, base] = maps.get(position.file) ?? [];
  if (!map) return position;
  const entry = map.findEntry(position.line - 1, position.column - 1);
  if (!("originalSource" in entry) || entry.generatedLine !== position.line - 1) return;
  const source = new URL(entry.originalSource, base);
  if (source.protocol !== "file:") return position;
  return { file: fileURLToPath(source), line: entry.originalLine + 1, column: entry.originalColumn + 1 };
}

/**
 * A runner that compiles in memory has the only copy of its maps, and applies them to the stacks of errors.
 * @param {NodeJS.CallSite} site
 * @returns {Position | undefined}
 */
function asInAnError(site) {
  const text = Error.prepareStackTrace?.(new Error(), [site]);
  const [, file, line, column] = /(?:\(|at )((?:file:|\/).*):(\d+):(\d+)\)?$/.exec(String(text)) ?? [];
  return file ? { file: pathOf(file), line: Number(line), column: Number(column) } : undefined;
}

/** @param {NodeJS.CallSite} site @returns {Frame | undefined} */
function frameOf(site) {
  const file = pathOf(site.getFileName() ?? "");
  const compiled = { file, line: site.getLineNumber() ?? 0, column: site.getColumnNumber() ?? 0 };
  if (!isUsers(file)) return { ...compiled, isUsers: false };
  const key = JSON.stringify(compiled);
  if (!known.has(key)) {
    const mapped = asInAnError(site) ?? compiled;
    const position = JSON.stringify(mapped) === key ? throughItsMap(compiled) : mapped;
    known.set(key, position && { ...position, isUsers: isUsers(position.file) });
  }
  return known.get(key);
}

/** From the innermost, without the hook's own, and without the functions that only await this one. */
function frames() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (/** @type {any[]} */ ...both) => both[1], stackTraceLimit: DEEPEST });
  /** @type {NodeJS.CallSite[]} */
  const sites = /** @type {any} */ (new Error().stack);
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const calls = sites.filter((site) => !site.isAsync() && !site.getFileName()?.startsWith(__dirname));
  return calls.flatMap((site) => frameOf(site) ?? []);
}

module.exports = { frames };
