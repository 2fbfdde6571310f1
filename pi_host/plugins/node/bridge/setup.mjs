/**
 * @type {{
 *   libraries: string, compiled: string, cache: string, cwd: string, confined: boolean, waits: boolean,
 *   grant: import("./borrowing.mjs").Grant | null, socket: string, path: string[], env: Record<string, string>,
 *   projectFiles: { names: string[], folder: string } | null, root: string | null,
 * }}
 */
export const setup = JSON.parse(process.argv[2] ?? "");
