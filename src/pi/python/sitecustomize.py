# Python runs this file at its start when a worker's shell has this folder in PYTHONPATH: see ../child-python.ts.
# It turns imports from the user's checkout to the worktree, and keeps installers out of the user's environments.
# Every Python on the machine must be able to parse it, 2.7 too.
import os
import sys


def is_inside(folder, path):
    return (path + os.sep).startswith(folder + os.sep)


class WorktreeFinder:
    """Asks the other finders, so it need not know how an editable install names the checkout."""

    def __init__(self, checkout, worktree, environments):
        self.checkout, self.worktree, self.environments = checkout, worktree, environments
        # These may lie in the checkout, and are not its code.
        places = map(os.path.realpath, [worktree, sys.prefix, sys.base_prefix, HERE] + environments)
        self.not_code = [place for place in places if is_inside(checkout, place) and place != checkout]

    def copy_of(self, path):
        real = os.path.realpath(path) if os.path.isabs(path) else ""
        if not is_inside(self.checkout, real) or any(is_inside(place, real) for place in self.not_code):
            return path
        return self.worktree + real[len(self.checkout) :]

    def with_copies(self, paths):
        """An original stays behind its copy, for what git ignores there, such as a package's metadata."""
        return list(dict.fromkeys(place for path in paths for place in (self.copy_of(path), path)))

    def is_ignored(self, path):
        from subprocess import DEVNULL, call

        # A submodule's files can be asked about only from inside it.
        places = (self.checkout, os.path.dirname(path))
        return any(call(["git", "-C", place, "check-ignore", "-q", path], stderr=DEVNULL) == 0 for place in places)

    def ask_others(self, name, path, target):
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        return next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)

    def find_spec(self, name, path=None, target=None):
        if name in ("pip", "setuptools") and hasattr(sys, "addaudithook"):
            sys.addaudithook(self.refuse_install)
        # Another finder may ask this one in turn.
        if (name, get_ident()) in ASKED:
            return None
        ASKED.add((name, get_ident()))
        try:
            spec = self.ask_others(name, path and self.with_copies(path), target)
            originals = [self.checkout + p[len(self.worktree) :] for p in path or [] if is_inside(self.worktree, p)]
            spec = spec or (originals and self.ask_others(name, originals, target)) or None
        finally:
            ASKED.discard((name, get_ident()))
        if not spec or not spec.has_location or self.copy_of(spec.origin) == spec.origin:
            return spec
        if os.path.exists(self.copy_of(spec.origin)):
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, self.copy_of(spec.origin))
        # What a build generated comes from the checkout. What the worker deleted does not.
        if not self.is_ignored(os.path.realpath(spec.origin)):
            raise ModuleNotFoundError("No module named %r" % name, name=name)
        spec.loader.set_data = lambda *_, **__: None  # Writes no bytecode there.
        return spec

    def refuse_install(self, event, args):
        writes = event in CHANGES or (event == "open" and args[2] & WRITING)
        for path in args[:2] if writes else []:
            if not isinstance(path, (str, os.PathLike)) or "__pycache__" in str(path):
                continue
            real = os.path.realpath(path)
            for folder in self.environments:
                if is_inside(folder, real) and not is_inside(self.worktree, real):
                    raise OSError(REFUSAL % folder)


HERE = os.path.dirname(os.path.abspath(__file__))
ASKED = set()  # The imports that are being looked up, by name and thread.
# A refused rename alone would not do: shutil then copies the files, and deletes them by relative names.
CHANGES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "shutil.move", "shutil.rmtree")
WRITING = os.O_WRONLY | os.O_RDWR
REFUSAL = (
    "%s belongs to the user's Python. An editable install of the project there already runs your worktree's code."
    " To install packages, make an environment in your worktree with `python3 -m venv .venv`, and use .venv/bin/pip."
)

sys.path[:] = [path for path in sys.path if os.path.abspath(path) != HERE]
if sys.version_info >= (3, 6) and "PI_CREWS_PYTHON_WORKTREE" in os.environ:
    from _thread import get_ident

    checkout, worktree, folders = (os.environ["PI_CREWS_PYTHON_" + key] for key in ("CHECKOUT", "WORKTREE", "FOLDERS"))
    finder = WorktreeFinder(checkout, worktree, [os.path.realpath(folder) for folder in folders.split(os.pathsep)])
    sys.path[:] = finder.with_copies(sys.path)
    sys.meta_path.insert(0, finder)

# This file hides the Python's own of the same name, so it runs that one.
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
