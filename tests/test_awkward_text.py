"""Only what was said, by others than the child, enters a stream. `awkward-2` has labs' files."""

import json
from pathlib import Path

import pytest
from camera import film, scene, srt, write

from babycl.core import UserError
from babycl.prepare import inspect, prepare, preview
from babycl.transcripts import OWN_VOICE, read_entries, read_transcript, select_utterances

FILES = Path(__file__).parent / "awkward-2"
EXPECTED = json.loads((FILES / "expected.json").read_bytes())
TRANSCRIPTS = [name for name, case in EXPECTED.items() if case["call"] == "read_transcript"]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_transcript(name):
    path = FILES / name
    options = {key: path.parent / file for key, file in EXPECTED[name].get("options", {}).items()}
    assert [list(u) for u in read_transcript(path, **options)] == EXPECTED[name]["utterances"]


def elan(*tiers, types=""):
    "Each tier is its name, its parent, and annotations: a start, an end and a text."
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{t}000"/>' for t in range(61))
    slots += '<TIME_SLOT TIME_SLOT_ID="tNone"/>'
    body = ""
    for name, parent, *annotations in tiers:
        parent = f'PARENT_REF="{parent}"' if parent else ""
        body += f'<TIER TIER_ID="{name}" LINGUISTIC_TYPE_REF="{name}" {parent}>'
        for i, (start, end, text) in enumerate(annotations):
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{i}" '
                f'TIME_SLOT_REF1="t{start}" TIME_SLOT_REF2="t{end}">'
                f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    return (
        f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{body}{types}</ANNOTATION_DOCUMENT>"
    )


SAID = 1, 3, "a red ball"
LISTED = '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="Spiel" CONTROLLED_VOCABULARY_REF="games"/>'
GRID = '"ooTextFile" "TextGrid" 0 3 <exists> 2 ! 2 tiers\n"IntervalTier" "vad" 0 3 1 0 3 "sounding"'
BESIDE_OTHER_THINGS = {
    "translated.eaf": elan(
        ("A", "", (1, 3, "walk.007")),
        ("ft@A", "A", (1, 3, "ein roter Ball")),
        ("tx@A", "A", SAID),
        ("mb@A", "tx@A", (1, 2, "a"), (2, 3, "red")),
    ),
    "unaligned_words.eaf": elan(
        ("MOT", "", (1, 3, "")),
        ("words", "MOT", (1, None, "a"), (None, None, "red"), (None, 3, "ball")),
    ),
    "placeholder.eaf": elan(("turns", "", (1, 3, "x")), ("transcription", "turns", SAID)),
    "inside_a_scene.eaf": elan(("scene", "", (0, 60, "free play")), ("MOT", "scene", SAID)),
    "fixed_list.eaf": elan(
        ("Spiel", "", (1, 2, "hide and seek")), ("Anna", "", SAID), types=LISTED
    ),
    "one_line.TextGrid": GRID + ' "IntervalTier" "Anna" 0 3 1 xmin=1 xmax=3 "a red ball"',
    "tiers.csv": "tier,start,end,text\nmother_gaze,0,1,at the toy\nMOT,1,3,a red ball",
    "by_time.csv": 'code,start,end,text\nlocation,0,9,floor\ntranscribe,1,3,"(m,a red ball)"',
    "speakers.csv": "speaker,start,end,text\nActivity,0,9,free play\nMum,1,3,a red ball",
    "types.csv": "start,end,type,text\n1,3,speech,a red ball\n4,5,activity,free play",
    "label.srt": srt((1, 3, "MUM:"), SAID),
}


@pytest.mark.parametrize("name", BESIDE_OTHER_THINGS)
def test_only_the_speech_is_read(name, tmp_path):
    write(tmp_path, {name: BESIDE_OTHER_THINGS[name]})
    assert [u[:3] for u in read_transcript(tmp_path / name)] == [SAID]


IN_DOUBT = {
    "slow.eaf": elan(("Anna", "", SAID), ("Tätigkeit", "", (0, 60, "freies Spiel"))),
    "bare_words.eaf": elan(("Anna", "", SAID), ("Hand", "", (0, 1, "left"), (4, 5, "right"))),
    "same_few.eaf": elan(("Anna", "", SAID), ("Blick", "", *[(0, 1, "zum Ball")] * 5)),
    "two_below.eaf": elan(
        ("A", "", (1, 3, "")), ("Anna", "A", SAID), ("de", "A", (1, 3, "ein Ball"))
    ),
    "stacked.csv": "pass,start,end,text\nAnna,1,3,a red ball\nhands,0,1,left",
}


@pytest.mark.parametrize("name", IN_DOUBT)
def test_tiers_in_doubt_must_be_chosen(name, tmp_path):
    write(tmp_path, {name: IN_DOUBT[name]})
    with pytest.raises(UserError, match=f"{name}.*--tiers"):
        read_transcript(tmp_path / name)
    assert [u[:3] for u in read_transcript(tmp_path / name, tiers=["Anna"])] == [SAID]


TALK = [(1, 2, "Look at that."), (5, 6, "Is it red?")]
LIKE_SENTENCES = {
    "around the speech": [(0, 4, "Free play."), (4, 8, "Book reading.")],
    "a translation": [(1, 2, "Schau mal."), (5, 6, "Ist es rot?")],
    "repeated": [(t, t + 1, "Holds cup.") for t in (3, 7, 9, 11)],
    "with no stops": [(3, 4, "holds cup"), (7, 8, "drops ball")],
}


@pytest.mark.parametrize("labels", LIKE_SENTENCES.values(), ids=LIKE_SENTENCES)
def test_labels_of_several_words_are_in_doubt(labels, tmp_path):
    write(tmp_path, {"a.eaf": elan(("Mother", "", *TALK), ("Zweite", "", *labels))})
    with pytest.raises(UserError, match="Zweite may hold labels"):
        read_transcript(tmp_path / "a.eaf")


def test_people_who_take_turns_are_both_read(tmp_path):
    answers = [(2, 4, "What is it?"), (5, 7, "Yes, it is.")]
    write(tmp_path, {"a.eaf": elan(("Anna", "", *TALK, (9, 10, "Good.")), ("Ben", "", *answers))})
    assert len(read_transcript(tmp_path / "a.eaf")) == 5


def test_a_file_whose_only_sentences_would_be_lost_is_refused(tmp_path):
    write(tmp_path, {"a.eaf": elan(("speech_event", "", *TALK))})
    with pytest.raises(UserError, match="--tiers, from: speech_event"):
        read_transcript(tmp_path / "a.eaf")


def test_an_encoding_of_seven_bits_is_not_taken_for_unicode(tmp_path):
    (tmp_path / "a.srt").write_text(srt((1, 2, "ボール")), "iso2022_jp")
    with pytest.raises(UserError, match="line 3.*--encoding"):
        read_transcript(tmp_path / "a.srt")
    assert read_transcript(tmp_path / "a.srt", encoding="iso2022_jp")[0].text == "ボール"


def test_a_column_that_classifies_utterances_is_no_tier(tmp_path):
    rows = "code,start,text\nlabel,1,ball\ncomment,2,it is red\nlabel,3,cup"
    write(tmp_path, {"a.csv": rows})
    assert [u.text for u in read_transcript(tmp_path / "a.csv")] == ["ball", "it is red", "cup"]


def test_an_xml_file_is_read_in_the_encoding_that_it_declares(tmp_path):
    text = '<?xml version="1.0" encoding="windows-1250"?>' + elan(("MOT", "", (1, 2, "małpa")))
    (tmp_path / "a.eaf").write_text(text, "cp1250")
    assert read_transcript(tmp_path / "a.eaf", encoding="cp1252") == [(1, 2, "małpa", "MOT")]


def test_a_crammed_cue(tmp_path):
    with pytest.raises(UserError, match="play.vtt: the utterance at 28 s has 80 words in 0.9 s"):
        prepare(FILES / "crammed_cue", tmp_path / "out")

    usual = [(t / 2, t / 2 + 0.4, "look at that big red ball") for t in range(100)]
    write(tmp_path, {"a.srt": srt(*usual, (55, 56, "no " * 40))})
    [entries] = read_entries(tmp_path / "a.srt").values()
    kept, dropped = select_utterances(entries, tmp_path / "a.srt")
    assert len(kept) == 100 and dropped == {"too many words for its time": 1}


WITH_THE_CHILD = {
    "chat.cha": "@Begin\n@Participants:\tMOT Mother, CHI Target_Child\n"
    "*MOT:\theard \x151000_2000\x15\n*CHI:\town \x153000_4000\x15\n@End\n",
    "childes_db.csv": "gloss,speaker_id,speaker_code,speaker_role,media_start,media_end\n"
    "heard,7,SIB,Child,1,2\nown,8,CHI,Target_Child,3,4",
    "roles.csv": "start,speaker_id,speaker_role,text\n1,7,Mother,heard\n3,8,Target_Child,own",
    "babyview.csv": "start,end,text,speaker\n1,2,heard,CHI\n3,4,own,KCHI",
    "aclew.eaf": elan(("FA1", "", (1, 2, "heard")), ("CHI", "", (3, 4, "own"))),
    "typed.srt": srt((1, 2, "Mum: heard"), (3, 4, "Baby: own")),
}


OTHER_WAYS = {
    "by_role.cha": "@Begin\n@Participants:\tMOT Mother, EMM Emma Child\n"
    "*MOT:\theard \x151000_2000\x15\n*EMM:\town \x153000_4000\x15\n@End\n",
    "by_name.csv": "gloss,speaker_name,target_child_name,start\nheard,Sue,Emma,1\nown,Emma,Emma,3",
    "participant.csv": "start,participant,text\n1,MOT,heard\n3,CHI,own",
    "spk.csv": "start,spk,text\n1,FEM,heard\n3,KCHI,own",
    "brackets.srt": srt((1, 2, "[Mother] heard"), (3, 4, "(Child) own")),
    "one_cue.srt": srt((1, 2, "MOT: heard\nCHI: own")),
}


@pytest.mark.parametrize("name", OTHER_WAYS)
def test_other_ways_to_mark_the_child(name, tmp_path):
    write(tmp_path, {name: OTHER_WAYS[name]})
    [entries] = read_entries(tmp_path / name).values()
    kept, dropped = select_utterances(entries, tmp_path / name)
    assert [u.text for u in kept] == ["heard"] and dropped == {OWN_VOICE: 1}


def test_the_child_is_known_by_the_name_that_is_given_for_her(tmp_path):
    film(tmp_path / "lab/emma.mp4")
    write(tmp_path, {"lab/emma.srt": srt((1, 2, "Sue: heard"), (3, 4, "Emma: own"))})
    assert preview(tmp_path / "lab", tmp_path / "out", child="emma")["speakers"] == {"Sue": 1}


def test_a_stream_leaves_out_the_childs_own_speech(tmp_path):
    lab, out = tmp_path / "lab", tmp_path / "out"
    write(lab, WITH_THE_CHILD)
    for i, name in enumerate(WITH_THE_CHILD):
        film((lab / name).with_suffix(".mp4"), 5, scene(i))
        assert [u.text for u in read_transcript(lab / name)] == ["heard", "own"]

    def said(**options):
        return [u.text for u in prepare(lab, out, fps=1, size=16, **options).utterances]

    n = len(WITH_THE_CHILD)
    assert said() == ["heard"] * n and inspect(out)["dropped"] == {OWN_VOICE: n}
    assert said(speakers="all") == said() == ["heard", "own"] * n
    assert said(speakers="Target_Child", reset="speakers") == ["own"] * 3
