"""The cases of ``unchanged.py``, by question.

A case is ``NAME: ARGUMENTS`` of the question's command, or a whole ``demo`` or ``run`` command.
Indented lines continue it. Each ``>`` uses the saved model: on inputs to score and explain, or in a
command with ``$MODEL`` and the last ``$SCORES``. ``slow`` marks a case for ``--full``, and
``python`` one that is asked of data frames. Files come from ``unchanged_inputs.py``, and those
under ``../`` from beside the public data.
"""

import re

QUALITY = """
demo slow: demo quality
random: line.csv --target result
    > new.csv > odd.csv > lacking.csv > new.csv --traces traces.csv
    > later.csv > evaluate $SCORES later.csv --model $MODEL
costs: line.csv --target result --id unit --models lasso --cost-miss 400 --cost-false-alarm 50
    --cost-inspect 20 --escape-rate 0.1 --seed 3
    > broken.csv > evaluate $SCORES broken.csv --model $MODEL
frames python: line.csv --target result --models linear --recall 0.9 > new.csv
groups: lots.csv --target result --group lot --models linear --false-alarm-rate 0.05 > new.csv
lot-without-role: lots.csv --target result --models linear --capacity 0.2
time: dated.csv --target result --time made --known-after 3d --models linear > dated_new.csv
time-without-role: european.csv --target result --models linear --decimal comma
    --date-order day-first --timezone Europe/Berlin
split-three: parts.csv --target result --split part --models lasso,cart --criterion entropy
    > new.csv
split-two: halves.csv --target result --split part --models svm --kernel poly --imbalance smote
    --positive pass > new.csv
messy: messy.csv --target result --models linear > messy.csv
trusted: messy.csv --target result --models cart --trust defect_code,counter --ignore humidity
no-signal: noise.csv --target result --models linear --imbalance weights > new.csv
classes: grades.csv --target grade --models linear --cost-miss 9 --cost-false-alarm 2
    > grades.csv > evaluate $SCORES grades.csv --model $MODEL
number: yields.csv --target yield --models linear,pls
    > yields.csv > evaluate $SCORES yields.csv --model $MODEL
number-limits: absurd.csv --target yield --models linear --bad-below 87 --bad-above 95
    --cost-miss 100 --cost-false-alarm 10 > new.csv
few-measured: sampled.csv --target yield --time made --group lot --models linear > sampled.csv
imbalance-compare: parts.csv --target result --split part --models linear --imbalance compare
traces: wafers.csv --traces traces.csv --target outcome --id wafer --along time_s --step step
    --models ridge > new_wafers.csv --traces new_traces.csv > new_wafers.csv
    > score $MODEL wafers.parquet --traces traces.parquet --rows-at-once 900
traces-cut: wafers.csv --traces cut_traces.csv --target outcome --ignore step --models ridge
    --prepare centre > new_wafers.csv --traces new_traces.csv
traces-rows: --traces wide.csv --layout rows --target outcome --up-to 50% --models ridge
    > --traces wide.csv
maps: polished.csv --traces polishing.csv --maps dies.csv --target outcome --models cart
    > polished.csv --traces polishing.csv --maps dies.csv > polished.csv --traces polishing.csv
measured-maps: --maps film.csv --value thickness --x x --y y --target tool --models linear
    > --maps film.csv
signals: --signals sound --target folder --bearing 9,7.94,39.04 --speed 1800 --models cart
    > --signals sound/worn
images slow: --images pictures --target folder --backbone backbone --image-size 32 --models ridge
    > --images pictures/stain
all-kinds slow: units.csv --images pictures --signals sound --target outcome --backbone backbone
    --image-size 32 --models linear > units.csv --images pictures --signals sound
in-groups: line.parquet --target result --id unit --rows-at-once 100 --models linear
    > score $MODEL line.parquet --rows-at-once 100
number-costs slow: yields.csv --target yield --cost-miss 5 --cost-false-alarm 1 > new.csv
network slow: split_wafers.csv --traces traces.csv --target outcome --split part --models lstm
    > new_wafers.csv --traces new_traces.csv
all-models slow: parts.csv --target result --split part --models all > new.csv
traces-default slow: few_labels.csv --traces traces.csv --target outcome --step step
    > new_wafers.csv --traces new_traces.csv
maps-of-one-class slow: polished.csv --maps good_dies.csv --target outcome --models linear
study: run study.toml
split-across-lots slow: crossed.csv --target result --split part --group lot --models linear
split-and-time slow: undated.csv --target result --split part --time made --models linear
    > stale.csv > new.csv > score $MODEL dated.parquet --rows-at-once 50
signals-number slow: loads.csv --signals sound --target load --bearing 9,7.94,39.04 --speed rpm
    --sample-rate 12000 --models linear > loads.csv > --signals sound/worn
images-number slow: loads.csv --images pictures --target load --backbone backbone --image-size 32
refused-no-target: line.csv
refused-unknown-target: line.csv --target reslt
refused-few: few.csv --target result
refused-one-class: all_good.csv --target result
refused-model: line.csv --target result --models magic
refused-one-cost: line.csv --target result --cost-miss 5
refused-two-demands: line.csv --target result --recall 0.9 --capacity 0.1
refused-limit-of-classes: line.csv --target result --bad-below 3
refused-positive: line.csv --target result --positive broken
refused-known-after: line.csv --target result --known-after 2d
refused-no-inputs: line.csv --target result --ignore pressure,humidity,tool
refused-missing-file: absent.csv --target result
drifting slow: ../answers/ar_noise0.csv --target yield_pct --models linear
lot-in-id slow: ../answers/lot_in_id.csv --target result --models linear
repeats slow: ../answers/repeats.csv --target result --models extra-trees
runs-of-bad slow: ../answers/runs_of_bad.csv --target result --time made --models linear
rare-pass slow: ../answers/rare_pass.csv --target result --cost-miss 400 --cost-false-alarm 50
    --models linear
grades slow: ../answers/grades.csv --target result --models linear
count slow: ../answers/defect_count.csv --target defects --models linear
count-as-number slow: ../answers/defect_count.csv --target defects --target-kind number
    --models linear
word-na slow: ../answers/word_na.csv --target result --models linear
below-limit slow: ../answers/impurity_lt_0.012.csv --target result --models linear
two-units slow: ../answers/bar_kpa.csv --target result --models linear
bad-nozzle slow: ../answers/bad_nozzle.csv --target result --models linear
law slow: ../answers/law.csv --target thickness --models linear
dead-sensors slow: ../answers/score_train.csv --target result --models linear
    > ../answers/score_all_blank_20.csv > ../answers/score_-9999.csv
    > ../answers/score_dead_0.csv > ../answers/score_MPa.csv
moulding slow: ../data/moulding/data.csv --target quality --models linear
tecator slow: --traces ../data/tecator/tecator.csv --target Fat --ignore Water,Protein
    --prepare snv --models pls
refused-imbalance: yields.csv --target yield --imbalance smote
refused-prepare: line.csv --target result --prepare snv
refused-inspection: line.csv --target result --cost-inspect 3
"""

WAFERS = """
demo slow: demo wafers
survey: dies.csv > new.csv > new.csv --dies
survey-retests: retested.csv lots.csv --id wafer --x x --y y --bin bin --pass-bin 1,5
survey-frames python: new.csv
patterns: dies.csv some_labels.csv --target pattern > new.csv > new.csv --dies
    > score $MODEL dies.parquet --rows-at-once 2000
groups: dies.csv lots.csv --target pattern --group lot --models svm --positive centre > new.csv
time: dies.csv dated.csv --target pattern --time made --models svm --recall 0.9 > new.csv
time-without-role slow: dies.csv dated.csv --target pattern --models svm
split-three: dies.csv parts.csv --target pattern --split part --models lasso,svm > new.csv
split-two: dies.csv halves.csv --target pattern --split part --models svm --capacity 0.3
two-classes: dies.csv results.csv --target result --models svm --cost-miss 900
    --cost-false-alarm 40 --cost-inspect 10
    > dies.csv > evaluate $SCORES results.csv --model $MODEL --truth result --id wafer
    --score probability
number: dies.csv losses.csv --target loss --models svm > new.csv
mixtures: mixed.csv mixtures.csv --target pattern --models svm > new.csv
arrays slow: maps.npz --target pattern --models svm --seed 2 > maps.npz
network slow: dies.csv parts.csv --target pattern --split part --models cnn > new.csv
measured-survey: film.csv --value thickness > new_film.csv
measured: film.csv --value thickness --target tool --models svm,lasso > new_film.csv > new.csv
measured-default slow: film.csv --value thickness --target tool > new_film.csv
dies: modules.csv --target module --models boosting --cost-miss 900 --cost-false-alarm 40
    > new_modules.csv > new.csv
dies-leak slow: module_leak.csv --target module --ignore ring_mhz > new_modules.csv
stdf: ../data/stdf/lot2.stdf.gz > ../data/stdf/lot2.stdf.gz
stdf-final-test: ../stdf/ft_first.stdf ../stdf/ft_retest.stdf
stdf-two-insertions: ../stdf/cp1.stdf ../stdf/cp2.stdf --bin soft_bin
stdf-limits: ../stdf/rev0.stdf ../stdf/rev1.stdf
no-clean-label slow: dies.csv unnamed.csv --target pattern --models svm
split-across-lots slow: dies.csv lot_parts.csv --target pattern --split part --models svm
copies slow: copies.csv copy_labels.csv --target pattern --models svm
number-costs: dies.csv losses.csv --target loss --models svm --cost-miss 9 --cost-false-alarm 1
dies-messy: messy_modules.csv --target module --models boosting > messy_modules.csv --dies
dies-no-bins slow: unbinned.csv --target module --models boosting > unbinned.csv
refused-few: dies.csv few_labels.csv --target pattern
refused-target: dies.csv labels.csv --target patern
refused-model: dies.csv labels.csv --target pattern --models forest
refused-no-maps: labels.csv
refused-costs-without-target: dies.csv --cost-miss 9 --cost-false-alarm 1
refused-cnn-of-measured: film.csv --value thickness --target tool --models cnn
"""

DESCRIBE = """
classes: fab.csv --target result --group lot --ignore yield --limits thickness_nm=114:126
number: fab.csv --target yield --id wafer --time time --ignore result --limits yield=80:
frames python: fab.csv --target result --positive pass
healthy: healthy.csv --target result
route: outcomes.csv route.csv --target result
messy: messy.csv --target result --limits humidity=:44
several-classes: grades.csv --target grade
stacked: monday.csv tuesday.csv
clusters: heaps.csv --seed 1
stream: stream.csv --limits s1=-3:3
traces: wafers.csv traces.csv --target outcome
fleet: readings.csv failures.csv maintenance.csv errors.csv machines.csv operators.csv
log-alone: errors.csv
codes: ../answers/cap_codes.csv --limits thick=114:126
rare-pass: ../answers/describe_rare_pass.csv --target result
count: ../answers/defect_count.csv --target defects --target-kind number
tablets slow: ../data/pharma-tablets/Laboratory.csv --target dissolution_av
    --limits dissolution_av=85:
ai4i slow: ../data/ai4i-2020/ai4i2020.csv --target 'Machine failure'
machines-found: unnamed.csv
ids-respelled: readings.csv respelled.csv
stream-target: flagged.csv --target broken
traces-alone: traces.csv --id wafer
refused-target: fab.csv --target reslt
refused-limits: fab.csv --limits thickness_nm=126:114
refused-limits-form: fab.csv --limits thickness_nm
refused-limits-of-text: fab.csv --limits shift=1:2
refused-positive: fab.csv --positive fail
refused-empty: empty.csv
"""

EVALUATE = """
probability: all.csv --truth failed --score risk
costs: all.csv --truth failed --score risk --cost-miss 500 --cost-false-alarm 50 --cost-inspect 20
frames python: all.csv --truth failed --score risk --threshold 0.5
groups: all.csv --truth failed --score risk --group lot --recall 0.9 --seed 4
any-score: all.csv --truth failed --score margin --false-alarm-rate 0.1
any-score-threshold: all.csv --truth failed --score margin --threshold 3 --cost-miss 5
    --cost-false-alarm 1
turned-round: all.csv --truth failed --score risk --positive 0 --capacity 0.5
calls: all.csv --truth failed --score alarm
no-signal: all.csv --truth failed --score noise
classes-called: all.csv --truth grade --score called
classes-probabilities: all.csv --truth grade --score p_good,p_rework,p_scrap --positive scrap
number: all.csv --truth size --score guess
whole-number: all.csv --truth failed --score risk --target-kind number
joined: scores.csv outcomes.csv --id unit --truth failed --score risk
events: alarms.csv --truth soon --score risk --id machine --time day
events-horizon: alarms.csv --truth failure --score risk --id machine --time day --horizon 3d
events-cycles: alarms.csv --truth soon --score risk --id machine --time cycle
score-for-good: passed.csv --truth passed --score chance
refused-log-without-model: alarms.csv --failures failures.csv --score risk
rare-pass: ../answers/rare_pass_eval.csv --truth result --score p_fail
refused-no-score: all.csv --truth failed
refused-one-class: all_good.csv --truth failed --score risk
refused-few: few.csv --truth size --score guess
refused-text-for-number: all.csv --truth size --score called
refused-missing-class: all.csv --truth grade --score p_good,p_scrap
refused-two-demands: all.csv --truth failed --score risk --threshold 0.5 --recall 0.9
refused-horizon-alone: all.csv --truth failed --score risk --horizon 3d
refused-costs-of-number: all.csv --truth size --score guess --cost-miss 5 --cost-false-alarm 1
"""

FAILURE = """
demo slow: demo failure
every-log: readings.csv --failures failures.csv --maintenance maintenance.csv
    --events errors.csv shifts.csv --attributes machines.csv operators.csv --horizon 4d --lead 4h
    --cost-miss 8000 --cost-false-alarm 600 --models boosting
    > recent.csv --failures failures.csv --maintenance maintenance.csv
    --events errors.csv shifts.csv --attributes machines.csv operators.csv
    > recent.csv
default-models slow: readings.csv --failures failures.csv --horizon 4d > recent.csv
forward: readings.csv --failures plain_failures.csv --horizon 4d --models linear
    > recent.csv > odd.csv > lacking.csv > slow.csv
    > readings.csv --all-rows > evaluate $SCORES --failures failures.csv --model $MODEL
    > score $MODEL readings.parquet --rows-at-once 900
test-from: readings.csv --failures failures.csv --horizon 3d,7d --test-from 2025-07-01 --recall 0.8
    --component component --models linear > recent.csv --failures no_failures.csv
new-machines: readings.csv --failures plain_failures.csv --horizon 4d --new-machines
    --false-alarms 2 --windows 2d,6d --downtime 12h --models linear > recent.csv
new-machines-from python: readings.csv --failures plain_failures.csv --horizon 4d --new-machines
    --test-from 2025-06-01 --known-after 6h --models linear --seed 2
messy: messy.csv --failures stops.csv --horizon 4d --ignore temperature --models linear > messy.csv
trusted slow: messy.csv --failures plain_failures.csv --horizon 4d --trust days_left --known-after 0
    --models cart,linear
no-sensors: --failures plain_failures.csv --maintenance maintenance.csv --events errors.csv
    --horizon 14d --cost-miss 900 --cost-false-alarm 300 --models linear
    > --failures plain_failures.csv --maintenance maintenance.csv --events errors.csv
cycles: cycles.csv --failures cycle_failures.csv --id pump --time day --horizon 20 --models linear
    > cycles.csv
few-failures: readings.csv --failures few_failures.csv --horizon 4d --models linear
silent-log: readings.csv --failures early_failures.csv --horizon 4d --models linear
sampled: readings.parquet --id machine --failures plain_failures.csv --horizon 4d
    --rows-at-once 1500 --models linear > recent.csv
thinned: dense.parquet --id machine --failures dense_failures.csv --horizon 14d --rows-at-once 5000
    --ignore component --models linear
network slow: readings.csv --failures plain_failures.csv --horizon 4d --test-from 2025-07-01
    --models lstm,linear > recent.csv
late-log slow: ../answers/fl_late_readings.csv --failures ../answers/fl_late_failures.csv
    --horizon 48h --models linear
dead-sensors slow: ../answers/fl_readings.csv --failures ../answers/fl_failures.csv --horizon 48h
    --models linear > ../answers/fl_M03_blank.csv > ../answers/fl_M03_zero.csv
excavators slow: --failures ../data/excavators/excavators.csv --horizon 7d --models linear
flag-leak: flagged.csv --failures first_failures.csv last_failures.csv --horizon 4d --models linear
daily-log slow: readings.csv --failures daily_failures.csv --horizon 4d --lead 3.5d --models linear
many-components slow: readings.csv --failures many_parts.csv --horizon 4d --models linear
refused-no-log: readings.csv --horizon 4d
refused-no-horizon: readings.csv --failures failures.csv
refused-empty-log: readings.csv --failures no_failures.csv --horizon 4d
refused-lead: readings.csv --failures failures.csv --horizon 1d --lead 2d
refused-horizon-unit: readings.csv --failures failures.csv --horizon 30
refused-long-horizon: readings.csv --failures failures.csv --horizon 400d
refused-test-from: readings.csv --failures failures.csv --horizon 4d --test-from 2031-01-01
refused-two-demands: readings.csv --failures failures.csv --horizon 4d --recall 0.9 --false-alarms 1
refused-model: readings.csv --failures failures.csv --horizon 4d --models magic
refused-date: readings.csv --failures failures.csv --horizon 4d --test-from soon
"""

LIFE = """
demo slow: demo life
histories: pumps.csv --id pump --time day --failed status --settings speed_rpm --cost-miss 60000
    --cost-false-alarm 4000 --horizon 30
    > new.csv > odd.csv > later.csv --all-rows
    > evaluate $SCORES --failures later_failures.csv --model $MODEL
many-failures slow: many.csv --failed status --settings speed_rpm > new.csv
all-failed python: all_failed.csv --all-failed --settings speed_rpm --models similarity --cap 80
    --generate never > new.csv
logs: dated.csv --failures failures.csv --maintenance renewals.csv --settings speed_rpm --cap 60d
    --horizon 14d --cost-miss 900 --cost-wasted-life 0.1 --models boosting
    > dated.csv --failures failures.csv --maintenance renewals.csv
indicator: pumps.csv --failed status --indicator 'vibration_mm_s / speed_rpm' --models indicator
    --generate never --seed 2 > new.csv
messy: messy.csv --failed status --ignore motor_current_a --models boosting > messy.csv
no-signal: noise.csv --failed status --models boosting
sampled: pumps.parquet --id pump --failed status --rows-at-once 300 --models boosting
    > score $MODEL pumps.parquet --rows-at-once 200
signals: --signals sound --all-failed --bearing 9,7.94,39.04 --speed 1800 --models boosting
    > --signals sound
network slow: all_failed.csv --all-failed --models lstm --generate never > new.csv
threshold: cracks.csv --id unit --time cycle --indicator crack --fails-at 1.4 --cost-miss 50
    --cost-false-alarm 5 > young.csv > young.csv --all-rows
law-heat: cracks.csv --indicator crack --fails-at 1.4 --law exponential --temperature celsius
    --horizon 10 > young.csv
law-paris: young.csv --indicator crack --fails-at 1.4 --law paris --prior exponent=3:0.5
law-one-unit: one.csv --indicator capacity --fails-at 1.2 --law battery-fade --prior life=60:20
    > one.csv
law-tool-wear: young.csv --indicator crack --fails-at 9 --law tool-wear --horizon 15
law-own: young.csv --indicator crack --fails-at 1.4 --law 'a * exp(b * t)'
    --prior a=1:0.1,b=0.02:0.01 > young.csv
lifetimes: lives.csv --age hours --failed failed --cost-miss 900 --cost-false-alarm 100
    > new_lives.csv
lifetimes-covariates: lives.csv --id unit --age hours --failed failed --covariates load,make
    --horizon 100 > new_lives.csv
    > lives.csv > evaluate $SCORES lives.csv --truth hours --model $MODEL
lifetimes-counted: counted.csv --age hours --failed failed --distribution lognormal > counted.csv
lifetimes-all-failed: counted.csv --age hours --all-failed --count count --ignore entry
censored: ../answers/life_censored.csv --age hours --failed censored
old-units: ../answers/lives.csv --age hours --failed failed --covariates load
    > ../answers/lives_new.csv
dead-sensors slow: ../answers/life_heavy.csv --failed failed --models boosting
    > ../answers/life_U000_zero.csv
alloy slow: ../data/crack-growth/alloya.csv --id specimen --time megacycles --indicator inches
    --fails-at 1.6 --law power
transformers slow: ../data/life-data/power_transformer.csv --age time --failed event --entry entry
restarts: restarts.csv --id pump --time day --failed status --models similarity > silent.csv
logs-forgotten: dated.csv --failures failures.csv --models similarity > dated.csv
lifetimes-gaps: gappy_lives.csv --age hours --failed failed --covariates load > gappy_lives.csv
law-moves-away: unheated.csv --indicator crack --fails-at 0.5 --law linear --temperature celsius
refused-no-approach: pumps.csv
refused-two-failures: two_failed.csv --failed status
refused-no-failures: no_failures.csv --age hours --failed failed
refused-status: pumps.csv --failed speed_rpm
refused-indicator: cracks.csv --indicator 'crack +' --fails-at 2
refused-no-indicator: cracks.csv --fails-at 2
refused-law: cracks.csv --indicator crack --fails-at 2 --law 'a * t'
refused-prior: cracks.csv --indicator crack --fails-at 2 --prior colour=1
refused-other-approach: lives.csv --age hours --failed failed --settings load
refused-model: pumps.csv --failed status --models magic
refused-one-cost: pumps.csv --failed status --cost-miss 5
refused-two-ends: pumps.csv --failed status --all-failed
"""

ANOMALY = """
demo slow: demo anomaly
rows: rows.csv --check new_rows.csv > new_rows.csv > new_rows.csv --per-event > stream.csv
rows-all-models python: rows.csv --models all --false-alarm-rate 0.05 --seed 1 > new_rows.csv
unlabelled: dirty.csv --unlabelled --models robust
unlabelled-first: dirty.csv --unlabelled --normal-first 100 --models pca
clean: dirty.csv --clean --ignore s4 > new_rows.csv
labels: labelled.csv --id unit --target label --cost-miss 50 --cost-false-alarm 5
    > labelled.csv > evaluate $SCORES labelled.csv --truth label --model $MODEL
split: parts.csv --split part --target label --positive 1 --group lot --models pca,single
modes: modes.csv --mode recipe --group lot --models robust > new_modes.csv
modes-found: modes.csv --normal-first 75% --models neighbours > new_modes.csv
messy: messy.csv --trust counter --models isolation > messy.csv
stream: stream.csv --time t --check onward.csv > damaged.csv > damaged.csv --per-event
stream-labels: faulty.csv --time t --target label --false-alarm-rate 0.01 --persistence 3
    --hysteresis 0.4 > faulty.csv > evaluate $SCORES faulty.csv --truth label --model $MODEL
stream-first: faulty.csv --stream --normal-first 400 --target label --ignore t
    --models dynamic-pca,levels
stream-unlabelled: faulty.csv --time t --clean --ignore label
campaigns: campaigns.csv --time t --group campaign > campaigns.csv
drifting: drifting.csv --normal-first 500d > drifting.csv
sensor-rows: sensor_rows.csv --layout rows > sensor_rows.csv
machines: healthy.csv --id pump --time time --check later.csv --periods faults.csv
    > later.csv --per-event
sampled: healthy.parquet --id pump --time time --rows-at-once 1200 --models single
    > score $MODEL healthy.parquet --rows-at-once 600
traces: wafers.csv --traces traces.csv --id wafer --along time_s --step step --target outcome
    > new_wafers.csv --traces new_traces.csv
traces-alone: --traces traces.csv --check new_traces.csv --ignore step --prepare centre
    > --traces new_traces.csv
traces-unlabelled: --traces traces.csv --ignore step --clean --models fpca
signals: --signals sound --check worn --bearing 9,7.94,39.04 --speed 1800 --models robust
    > --signals worn
signals-windows: --signals motor.wav --check today.wav --window 0.1s --channels channel_1
    --models single > --signals today.wav
images slow: --images good --check flawed --backbone backbone --image-size 32 > --images flawed
images-unlabelled slow: --images good flawed --unlabelled --backbone backbone --image-size 32
images-labels slow: --images good flawed --target folder --backbone backbone --image-size 32
network slow: stream.csv --time t --models lstm > onward.csv
network-traces slow: --traces traces.csv --ignore step --models rnn > --traces new_traces.csv
long-fault slow: ../answers/an_fault_200.csv --time time
skab slow: ../data/skab/other/9.csv --normal-first 400 --target anomaly --ignore changepoint
marks-only: open_labels.csv --target label --models robust
rare-mode: rare_mode.csv --mode recipe --models robust
other-sampling: stream.csv --time t --check slow.csv --models levels
signals-table: sounds.csv --signals sound worn --target label --bearing 9,7.94,39.04 --speed rpm
    --models robust > sounds.csv --signals sound worn > rows.csv
refused-few: few.csv
refused-model: rows.csv --models magic
refused-stream-model: rows.csv --models creep
refused-costs: rows.csv --cost-miss 5 --cost-false-alarm 1
refused-periods: rows.csv --periods faults.csv
refused-window: rows.csv --window 1s
refused-check: rows.csv --check stream.csv
"""

FORECAST = """
demo slow: demo forecast
known-inputs: furnaces.csv --id furnace --time time --target exhaust_c --future plan.csv
    --horizon 12h --limit 450
    > next_day.csv --future plan.csv > --future plan.csv > odd_day.csv --future plan.csv
    > next_day.csv > score $MODEL furnaces.parquet --future plan.csv --rows-at-once 200
trend: trend.csv --horizon 10 --limit 62 > onward.csv
    > trend.csv > evaluate $SCORES onward.csv --truth y --id t --model $MODEL
frames python: trend.csv --time t --target y --horizon 5 --limit 57 --side below --seed 2
several-targets: bare.csv --target y,walk,flat --horizon 4 --season none > bare.csv
short: short.csv --horizon 3 > onward.csv
spikes: spiky.csv --horizon 6 --limit 55,66 > spiky.csv
spikes-kept: spiky.csv --horizon 6 --keep-outliers --order 1,1,1 --transform none
inputs-inline: inline.csv --target y --known load --horizon 6 > inline.csv
counts: counts.csv --horizon 5 --limit 4
monthly: monthly.csv --horizon 6mo > monthly.csv
monthly-orders: monthly.csv --horizon 1y --transform log --season 12 --order 0,1,1
    --seasonal-order 0,1,1
weekdays: weekdays.csv --horizon 7d --limit 63 > weekdays.csv
uneven: uneven.csv --horizon 5 > uneven.csv
averaged: furnaces.csv --target exhaust_c --ignore product --every 6h --season 1d --horizon 1d
    --timezone Europe/Berlin > next_day.csv
many-series: many.csv --id id --time t --horizon 3 --order 1,0,0 --limit 10
network slow: furnaces.csv --target exhaust_c --future plan.csv --horizon 4 --models arima,lstm
    --window 12 > next_day.csv --future plan.csv
error-code: ../answers/fc_code_mid.csv --target y --horizon 12 --limit 60
real-spikes slow: ../answers/fc_spikes.csv --target y --horizon 48 --limit 60
wear slow: ../answers/fc_accelerating_wear.csv --id id --target y --horizon 12
plan-out-of-range: furnaces.csv --target exhaust_c --future plan.csv --horizon 3 --order 1,0,0
    --season none > --future hot_plan.csv
logarithms-limit: monthly.csv --horizon 40 --transform log --limit 900
by-month: weekdays.csv --every 1mo --horizon 2
network-sensors slow: sensors.csv --target exhaust_c --horizon 2 --models lstm --window 8
    > sensors.csv
refused-no-horizon: trend.csv
refused-horizon-unit: trend.csv --horizon 3d
refused-no-target: bare.csv --horizon 3
refused-order: trend.csv --horizon 3 --order 1,1
refused-side: trend.csv --horizon 3 --side above
refused-logarithms: bare.csv --target walk --horizon 3 --transform log
refused-short-plan: furnaces.csv --target exhaust_c --future plan.csv --known load_t_h --horizon 9d
refused-model: trend.csv --horizon 3 --models magic
"""

CURVES = """
demo slow: demo curves
direct: traces.csv > new.csv > two.csv > score $MODEL traces.parquet --rows-at-once 400
frames python: traces.csv --table runs.csv --colour mixer --components 2 --penalty 0 --clusters 3
experiment: traces.csv --table runs.csv --id run --along time_min --target-curve target.csv
    --band band.csv --factors temperature_c,accelerator_phr,filler_phr,mixer > new.csv
experiment-groups: traces.csv --table runs.csv --factors temperature_c,filler_phr --group lot
    --golden R03,R04 --seed 2
experiment-band: traces.csv --table runs.csv --factors filler_phr --band band.csv
experiment-no-signal: traces.csv --table runs.csv --factors mixer
bspline: traces.csv --method bspline --knots 6 --degree 2 --golden R01 > new.csv
pspline: rows.csv --layout rows --method pspline --criterion gcv > rows.csv
fourier: columns.csv --layout columns --method fourier --period 40 > columns.csv
wavelet: traces.csv --method wavelet --prepare savgol:7:2:1,axis:2:18 > new.csv
sparse: sparse.csv > sparse.csv
clusters: heaps.csv --table runs.csv > new.csv
messy: messy.csv --prepare log > messy.csv
joint: two.csv --table wafers.csv --joint --step step --prepare align:step > two.csv
warped: two.csv --ignore step --prepare align:dtw,standardise@vacuum --golden W00002 > two.csv
codes slow: ../answers/curves_3_codes.csv
growth: ../data/berkeley-growth/growth.csv
tecator slow: ../data/tecator/tecator.csv --prepare snv,detrend --factors Fat,Water
on-a-clock: clocked.csv > clocked.csv
unequal-lengths: stretched.csv --components 30
poor-fit: traces.csv --method fourier --knots 1
experiment-sparse: sparse.csv --table gappy_runs.csv --factors filler_phr,temperature_c --golden R03
refused-one-curve: one.csv --id run
refused-step: traces.csv --prepare polish
refused-golden: traces.csv --golden R99
refused-factor: traces.csv --table runs.csv --factors pressure
refused-two-ideals: traces.csv --golden R01 --target-curve target.csv
refused-knots: traces.csv --knots 5
refused-band: traces.csv --band runs.csv
"""

DIAGNOSE = """
demo slow: demo diagnose
cases: cases.csv --id callout --target fault --order water+pump_age,fault
    --evidence flow_m3_h=66 --evidence casing_c=high --check-costs suction_bar=20,drip=10
    --repair-costs strainer=120,seal=600,bearing=900,impeller=1500
    > new_cases.csv > new_cases.csv --next-check
    > cases.csv > evaluate $SCORES cases.csv --truth fault --id callout --model $MODEL
cases-no-target python: cases.csv --bins 3 --require fault:drip --forbid drip:water --seed 1
    --evidence drip=yes > new_cases.csv
cases-groups: lots.csv --target fault --group lot --do water=clean --ignore casing_c
cases-lot-without-role slow: lots.csv --target fault
cases-time: dated_cases.csv --target fault --time made
cases-time-without-role slow: dated_cases.csv --target fault
cases-split: halves.csv --target fault --split part > new_cases.csv
cases-runs: runs.csv --target fault
cases-messy: messy.csv --target result --positive fail --trust counter > messy.csv
symptoms: pump.toml --evidence low_flow=yes,drip=no > symptoms.csv > symptoms.csv --next-check
symptoms-do: pump.toml --do low_flow=yes --evidence hot_casing=yes --causes worn_bearing=yes
symptoms-nothing-seen: pump.toml --target worn_seal > symptoms.csv
network: ../data/bayes-nets/asia.bif --evidence xray=yes --causes tub,lung --check-costs dysp=5
    --repair-costs tub=yes=10,lung=30 > patients.csv
network-alarm: ../data/bayes-nets/alarm.bif --evidence BP=LOW,HRBP=HIGH
network-xor: ../answers/xor.bif > ../answers/xor_cases.csv
diagram: bearing.toml
diagram-evidence: bearing.toml --evidence bearing=worn
pomdp: ../data/pomdp/tiger.original.pomdp > beliefs.csv > symptoms.csv
pomdp-belief: ../data/pomdp/tiger.original.pomdp --belief tiger-left=0.9 --discount 0.8
wear: pumps.csv --id pump --time day --failed status --settings speed_rpm --stages 4
    --cost-miss 60000 --cost-replace 4000 --cost-repair 1500 --cost-inspect 50 --cost-run 10
    --repair-effect 0.6 --inspect-accuracy 0.9 > new.csv
wear-logs: dated.csv --failures failures.csv --maintenance renewals.csv --settings speed_rpm
    --discount 0.98 > dated.csv --failures failures.csv --maintenance renewals.csv
wear-all-failed: all_failed.csv --all-failed --stages 2 --ignore speed_rpm > new.csv
cases-residuals: linked.csv --target fault > linked.csv
refused-few: few.csv --target fault
refused-name: pump.toml --evidence low_flw=yes
refused-state: pump.toml --evidence low_flow=often
refused-impossible: ../data/bayes-nets/asia.bif --evidence tub=yes,either=no
refused-other-approach: pump.toml --stages 3
refused-arc: cases.csv --require fault:drip --forbid fault:drip
refused-two-failures: two_failed.csv --failed status
refused-one-cost: pumps.csv --failed status --cost-miss 5
"""


def _cases(question: str, text: str) -> list[dict]:
    cases = []
    for entry in re.split(r"\n(?=\S)", text.strip()):
        head, _, body = " ".join(entry.split()).partition(": ")
        (name, *marks), (arguments, *uses) = head.split(), body.split(" > ")
        is_whole = arguments.startswith(("demo ", "run "))
        command = arguments if is_whole else f"{question} {arguments}"
        marked = {mark: mark in marks for mark in ("slow", "python")}
        cases.append({"name": f"{question}/{name}", "command": command, "uses": uses, **marked})
    return cases


_TEXTS = {
    "quality": QUALITY,
    "wafers": WAFERS,
    "describe": DESCRIBE,
    "evaluate": EVALUATE,
    "failure": FAILURE,
    "life": LIFE,
    "anomaly": ANOMALY,
    "forecast": FORECAST,
    "curves": CURVES,
    "diagnose": DIAGNOSE,
}
CASES = [case for question, text in _TEXTS.items() for case in _cases(question, text)]
