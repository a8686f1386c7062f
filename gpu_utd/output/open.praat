# Opens a TextGrid of this folder together with its recording.
# In Praat: Praat > Open Praat script..., then Run > Run.

form Open a TextGrid with its sound
    comment Leave this empty to choose the TextGrid in a window.
    sentence Recording
endform

if recording$ = ""
    chosen$ = replace$ (chooseReadFile$ ("Choose a TextGrid in " + defaultDirectory$), "\", "/", 0)
    if chosen$ = ""
        exitScript ()
    endif
    grid$ = "." + mid$ (chosen$, length (defaultDirectory$) + 1, length (chosen$))
else
    grid$ = "./" + recording$ + ".TextGrid"
endif

links = Read Table from tab-separated file: "audio.links"
row = Search column: "grid", grid$
if row = 0
    removeObject: links
    exitScript: "That is not one of the TextGrids that export wrote in ", defaultDirectory$, "."
endif
audio$ = Get value: row, "relative"
if not fileReadable (audio$)
    audio$ = Get value: row, "absolute"
endif
removeObject: links

sound = Read from file: audio$
grid = Read from file: grid$
selectObject: sound, grid
View & Edit
