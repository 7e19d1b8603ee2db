"""What a run did, and how far it can be trusted."""

from dataclasses import dataclass, field


@dataclass
class Summary:
    """Drift and energy are the worst over the rows. `energy_error` is the change in energy less the work done."""

    method: str
    reason: str = ""
    stabilize: str = "none"
    coordinates: str = ""
    compiled: str = ""
    dt: float | None = None
    tol: float | None = None
    end_time: float = 0.0
    steps: int = 0
    rejected: int = 0
    evaluations: int = 0
    seconds: float = 0.0
    position_drift: float | None = None
    velocity_drift: float | None = None
    energy_change: float | None = None
    drive_work: float = 0.0
    damper_work: float = 0.0
    impact_work: float = 0.0
    friction_work: float = 0.0
    contact_events: int | None = None
    overlap: float = 0.0
    energy_error: float = 0.0
    energy_scale: float = 0.0
    stopped_by: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        method = self.method + ("" if self.stabilize == "none" else f" with {self.stabilize}")
        method += f", tol {self.tol:g}" if self.dt is None else f", dt {self.dt:g}"
        took = f"{self.seconds * 1e3:.3g} ms" if self.seconds < 1 else f"{self.seconds:.3g} s"
        steps = f"{self.steps:,}" + (f" ({self.rejected:,} rejected)" if self.rejected else "")
        lines = [
            ("method", method + (f" (auto: {self.reason})" if self.reason else "")),
            *([("form", f"{self.coordinates} coordinates, {self.compiled}")] if self.coordinates else []),
            ("steps", f"{steps} to t = {self.end_time:.9g}, in {took}"),
        ]
        if self.stopped_by is not None:
            lines.append(("stopped", f"by the event {self.stopped_by}"))
        if self.position_drift is not None:
            lines.append(("drift", f"{self.position_drift:.1e} in position, {self.velocity_drift:.1e} in velocity"))
        if self.contact_events is not None:
            events = "1 event" if self.contact_events == 1 else f"{self.contact_events:,} events"
            lines.append(("contact", f"{events}, and shapes overlapped by at most {self.overlap:.1e} m"))
        if self.energy_change is not None:
            works = [("drives", self.drive_work), ("dampers", self.damper_work)]
            works += [("impacts", self.impact_work), ("friction", self.friction_work)]
            flows = "".join(f", {name} {work:+.6g} J" for name, work in works if work)
            share = f" ({self.energy_error / self.energy_scale:.0e} of that in play)" if self.energy_scale else ""
            lines.append(("energy", f"changed by {self.energy_change:+.6g} J{flows}"))
            lines.append(("balance", f"off by at most {self.energy_error:.1e} J{share}"))
        lines += [("note", note) for note in self.notes] + [("warning", warning) for warning in self.warnings]
        return "\n".join(f"{label:<8} {text}" for label, text in lines)
