"""What our readers give, as the bare tuples that the plain readers and the generators use."""


def stack_of(stack):
    return tuple((f.function, f.object, f.path and str(f.path), f.line) for f in stack)


def errors_of(report):
    return [
        (
            e.kind,
            e.text,
            stack_of(e.stack),
            tuple((detail.text, stack_of(detail.stack)) for detail in e.details),
            e.count,
            e.leak and (e.leak.bytes, e.leak.blocks),
            e.suppression and (e.suppression.kind, *e.suppression.frames),
        )
        for e in report.errors
    ]


def snapshots_of(heap):
    def holders(snapshot):
        if snapshot.holders is None:
            return None
        return [(holder.bytes, stack_of(holder.stack)) for holder in snapshot.holders]

    return [[s.time, s.heap, s.extra, s.stack, holders(s)] for s in heap.snapshots]


def tables_of(profile):
    profile = profile.normalised()
    files = [path and str(path) for path in profile.files]
    functions = [(f.name, f.object, f.path and str(f.path)) for f in profile.functions]

    def named(table):
        return {
            (files[file], line, functions[function], *rest): counts.tolist()
            for (file, line, function, *rest), counts in table
        }

    tables = {"lines": named(profile.lines)}
    if trace := profile.trace:
        calls = {(*key[:-1], functions[key[-1]]): row for key, row in named(trace.calls).items()}
        tables |= {"instructions": named(trace.instructions), "jumps": named(trace.jumps)}
        tables["calls"] = calls
    return tables
