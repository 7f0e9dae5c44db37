// What the set-up needs from the system, and what each package manager calls it.
import { spawnSync } from "node:child_process";

const succeeds = (command, ...args) => spawnSync(command, args, { stdio: "ignore" }).status === 0;

// Homebrew comes last, because on Linux it stands beside the system's own.
const INSTALL = {
  "apt-get": "apt-get install",
  dnf: "dnf install",
  pacman: "pacman -S",
  apk: "apk add",
  brew: "brew install",
};

/** `names` holds the package managers that call a thing something else than `name`. */
export const TO_COMPILE = [
  {
    name: "a C++ compiler and make",
    names: { "apt-get": "build-essential", dnf: "gcc-c++ make", pacman: "base-devel", apk: "build-base", brew: "gcc" },
    present: () => succeeds("c++", "--version") && succeeds("make", "--version"),
  },
  { name: "python3", names: { pacman: "python" }, present: () => succeeds("python3", "--version") },
  {
    name: "the Kerberos headers",
    names: { "apt-get": "libkrb5-dev", dnf: "krb5-devel", pacman: "krb5", apk: "krb5-dev", brew: "krb5" },
    present: () => succeeds("krb5-config", "--version"),
  },
  {
    name: "the OpenSSL headers",
    names: { "apt-get": "libssl-dev", dnf: "openssl-devel", pacman: "openssl", apk: "openssl-dev", brew: "openssl" },
    present: () =>
      process.platform !== "linux" || succeeds("c++", "-E", "-x", "c++", "-include", "openssl/ssl.h", "/dev/null"),
  },
];

export const TO_TEST = [
  { name: "tmux", present: () => succeeds("tmux", "-V") },
  { name: "git-lfs", present: () => succeeds("git-lfs", "version") },
  { name: "git-crypt", present: () => succeeds("git-crypt", "version") },
  {
    // Only root can mount them, and anyone else skips those tests.
    name: "exFAT, btrfs and XFS",
    names: { "apt-get": "exfat-fuse exfatprogs btrfs-progs xfsprogs" },
    present: () =>
      process.getuid?.() !== 0 ||
      !succeeds("apt-get", "--version") ||
      ["exfat", "btrfs", "xfs"].every((type) => succeeds("sh", "-c", `command -v mkfs.${type}`)),
  },
  {
    name: "Python's venv",
    names: { "apt-get": "python3-venv", dnf: "python3", pacman: "python", apk: "python3", brew: "python3" },
    present: () => succeeds("python3", "-c", "import ensurepip"),
  },
];

/** Gives apt's last line if it fails. */
function installWithApt(packages) {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  // One broken source fails the update, while the others may have all that is needed.
  spawnSync("apt-get", ["update", "-qq"], { env, stdio: "ignore" });
  const args = ["install", "-y", "-qq", "--no-install-recommends", ...packages];
  const { status, stderr } = spawnSync("apt-get", args, { env, encoding: "utf8", stdio: ["ignore", "ignore", "pipe"] });
  return status === 0 ? undefined : stderr.trim().split("\n").at(-1) || "It gave no reason.";
}

/** Root on a system with apt gets what is missing installed. Otherwise this gives what is missing, and how to get it. */
export function provideSystemPackages(needs, say) {
  const missing = needs.filter(({ present }) => !present());
  if (missing.length === 0) return undefined;
  const lacks = `This system lacks ${missing.map(({ name }) => name).join(", ")}.`;
  if (process.platform === "darwin" && needs === TO_COMPILE) return `${lacks} Run:\n  xcode-select --install`;
  const manager = Object.keys(INSTALL).find((command) => succeeds(command, "--version"));
  if (!manager) return `${lacks} Install that with its package manager.`;

  const packages = missing.flatMap(({ name, names }) => (names?.[manager] ?? name).split(" "));
  const isRoot = process.getuid?.() === 0;
  if (isRoot && manager === "apt-get") {
    say(`Installing ${packages.join(", ")}.`);
    const failure = installWithApt(packages);
    return failure && `${lacks} apt-get failed: ${failure}`;
  }
  return `${lacks} Run:\n  ${isRoot || manager === "brew" ? "" : "sudo "}${INSTALL[manager]} ${packages.join(" ")}`;
}
