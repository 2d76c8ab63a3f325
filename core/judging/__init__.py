"""What a scan does around a method: its timetable, the evidence, adapting, and the flags."""
