"""The rows "Ours" of Tables 5 and 6 in the SpikeMOT paper (Wang, Wang, Li, Qi and So)."""

COLUMNS = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "FN", "FP", "IDSW")
COMBINED = "combined"

PUBLISHED: dict[str, dict[str, tuple[float, ...]]] = {  # by layout
    "dsec-mot": {
        "interlaken_00_d": (62.3, 72.5, 53.6, 78.6, 66.7, 543, 10, 1),
        "zurich_city_00_b": (47.0, 38.6, 57.5, 42.8, 60.6, 2857, 137, 6),
        COMBINED: (52.5, 49.5, 55.7, 54.7, 62.9, 3400, 147, 7),
    },
    "fe108": {  # Table 6 prints FP before FN.
        "airplane": (86.4, 86.4, 86.4, 99.8, 99.9, 4, 4, 0),
        "bike_hdr": (88.1, 88.1, 88.1, 99.6, 99.8, 0, 16, 0),
        "dog_motion": (89.0, 89.0, 89.0, 98.4, 99.2, 27, 39, 0),
        "elephant_motion": (86.0, 86.0, 86.0, 98.6, 99.3, 26, 34, 0),
        COMBINED: (87.4, 87.4, 87.5, 99.0, 99.5, 57, 93, 0),
    },
}
