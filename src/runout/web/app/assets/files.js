// Choosing, dropping and sending files. A chosen file is {path, file}.
import { call, counted, h, say } from "./parts.js";

const MOST_LOOSE = 12;

export const chosen = (input) => [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));

async function under(entry) {
  const wait = (method, target) => new Promise((resolve, reject) => method.call(target, resolve, reject));
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await wait(entry.file, entry) }];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await wait(reader.readEntries, reader)).length; ) {
    found.push(...(await Promise.all(batch.map(under))).flat());
  }
  return found;
}

async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? (await Promise.all(entries.map(under))).flat() : chosen(transfer);
}

export function dropZone(take) {
  const picker = (label, extra) => {
    const input = h("input", { type: "file", multiple: true, hidden: true, ...extra });
    input.addEventListener("change", () => {
      const files = chosen(input);
      input.value = "";
      take(files);
    });
    return [h("button", { type: "button", onclick: () => input.click() }, label), input];
  };
  const zone = h("div", { class: "drop" },
    h("p", {}, h("strong", {}, "Drop files or folders here")),
    h("p", { class: "soft" }, "CSV, Excel, Parquet, zips, STDF, KLARF, TDMS, MDF, Q-DAS, pictures or sound. They stay on this computer."),
    h("p", { class: "buttons" }, picker("Choose files"), picker("Choose a folder", { webkitdirectory: true })));
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", async (event) => {
    zone.classList.remove("over");
    take(await dropped(event.dataTransfer));
  });
  return zone;
}

// A study's folder may move to any system, so its files avoid what Windows refuses in a name.
const portable = (name) => name.replace(/[\x00-\x1f\\:*?"<>|]|[. ]$/g, "_");

const warn = (event) => event.preventDefault();
const wanted = (files) => files.filter(({ path }) => !/(^|\/)(\.|~\$|__MACOSX)/.test(path));

// Many loose files, such as a trace per unit, get a folder of their own.
export async function send(address, files) {
  const waiting = wanted(files);
  const many = waiting.filter(({ path }) => !path.includes("/")).length > MOST_LOOSE;
  const total = waiting.length;
  const sender = async () => {
    for (let next; (next = waiting.shift()); ) {
      say(`Adding ${total - waiting.length} of ${counted(total, "file")}…`);
      const parts = [...(many && !next.path.includes("/") ? ["files"] : []), ...next.path.split("/").map(portable)];
      await call("PUT", `${address}/${parts.map(encodeURIComponent).join("/")}`, next.file).catch((failure) => {
        waiting.length = 0;
        throw failure;
      });
    }
  };
  addEventListener("beforeunload", warn);
  const senders = [sender(), sender(), sender()];
  await Promise.allSettled(senders);
  removeEventListener("beforeunload", warn);
  await Promise.all(senders);
}

// The files become inputs of the study together, or not at all.
export async function upload(path, files) {
  const address = `${path}/uploads/${wanted(files).length}-${crypto.randomUUID().slice(0, 8)}`;
  await send(address, files);
  say("Sorting the files…");
  await call("POST", address);
}

export function uploadNotices({ id, notices = [], uploads }, refresh) {
  const unfinished = ({ id: own, names, files, total }) => h("p", { class: "error", role: "alert" },
    `Only ${files} of ${counted(total, "file")} arrived${names.length ? ` (${names.slice(0, 3).join(", ")})` : ""}, so none was added. Add them again. `,
    h("button", { type: "button", class: "quiet", onclick: () => call("DELETE", `studies/${id}/uploads/${own}`).then(refresh) }, "Dismiss"));
  return [uploads.map(unfinished), notices.map((text) => h("p", { class: "card", role: "status" }, text))];
}
