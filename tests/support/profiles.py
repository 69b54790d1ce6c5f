"""A callgrind result's JSON, by name and by line."""


class Calls:
    def __init__(self, project, name, text, *flags, level="0", env=None):
        self._project, self._name = project, name
        self.path = str(project.write(name, text))
        self.ran = project.run("--tool", "callgrind", "--opt-level", level, *flags, name, env=env)
        self.profile = self.ran.json["profile"]

    def text(self, *flags):
        """For a run with `--keep-reports raw`."""
        return self._project.cli("show", *flags, *(self._project.root / "raw").glob("*.out")).out

    def function(self, name):
        (found,) = [f for f in self.profile["functions"] if f["name"] == name and f["self"]["Ir"]]
        return found

    def on_line(self, section, fragment):
        place = self.path, self._project.line(self._name, fragment)
        return [each for each in self.profile[section] if (each["path"], each["line"]) == place]

    def trips(self, fragment):
        loops = sorted(self.on_line("loops", fragment), key=lambda loop: loop["depth"])
        assert not any(loop["estimate"] for loop in loops), loops
        return [(loop["entries"], loop["iterations"]) for loop in loops]

    def cycles(self):
        names = {function["id"]: function["name"] for function in self.profile["functions"]}
        return [sorted(names[member] for member in c["members"]) for c in self.profile["cycles"]]
