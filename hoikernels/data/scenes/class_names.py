"""The published classes of COCO, V-COCO and HICO-DET, for files that hold only their numbers."""

_COCO = """
person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella
handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard
surfboard tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange
broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop
mouse remote keyboard cell_phone microwave oven toaster sink refrigerator book clock vase scissors
teddy_bear hair_drier toothbrush
"""
_UNUSED_COCO_IDS = 12, 26, 29, 30, 45, 66, 68, 69, 71, 83

# In the order of the official files. A name with no role is an action that never has an object.
_VCOCO = """
hold_obj stand sit_instr ride_instr walk look_obj hit_instr hit_obj eat_obj eat_instr jump_instr
lay_instr talk_on_phone_instr carry_obj throw_obj catch_obj cut_instr cut_obj run
work_on_computer_instr ski_instr surf_instr skateboard_instr smile drink_instr kick_obj point_instr
read_obj snowboard_instr
"""

# In the official order. A star marks a rare class, with fewer than ten pairs in training.
_HICO_DET = """
airplane: board direct exit fly inspect load ride sit_on wash* no_interaction;
bicycle: carry hold inspect jump hop_on park push repair ride sit_on straddle walk wash*
    no_interaction;
bird: chase feed hold pet* release watch no_interaction;
boat: board drive exit inspect jump launch repair ride row sail sit_on stand_on tie wash*
    no_interaction;
bottle: carry drink_with hold inspect lick* open pour no_interaction;
bus: board direct* drive exit inspect load ride sit_on wash* wave* no_interaction;
car: board direct* drive hose inspect jump* load park ride wash no_interaction;
cat: dry* feed* hold hug kiss* pet scratch wash* chase* no_interaction;
chair: carry hold lie_on sit_on stand_on* no_interaction;
couch: carry lie_on sit_on no_interaction;
cow: feed herd hold hug* kiss* lasso milk pet ride* walk no_interaction;
dining_table: clean* eat_at sit_at no_interaction;
dog: carry dry* feed groom hold hose hug inspect kiss pet run scratch straddle train walk wash
    chase* no_interaction;
horse: feed groom hold hug jump kiss load* hop_on* pet race ride run straddle train walk wash
    no_interaction;
motorcycle: hold inspect jump hop_on* park push race ride sit_on straddle turn walk wash*
    no_interaction;
person: carry greet hold hug kiss stab* tag* teach lick* no_interaction;
potted_plant: carry hold hose* no_interaction;
sheep: carry feed herd hold hug kiss* pet ride* shear walk wash* no_interaction;
train: board drive exit* load* ride sit_on wash* no_interaction;
tv: control repair* watch no_interaction;
apple: buy* cut eat hold inspect peel pick smell* wash* no_interaction;
backpack: carry hold inspect open wear no_interaction;
banana: buy* carry cut* eat hold inspect peel pick smell* no_interaction;
baseball_bat: break carry hold sign* swing throw* wield no_interaction;
baseball_glove: hold wear no_interaction;
bear: feed hunt watch no_interaction*;
bed: clean* lie_on sit_on no_interaction;
bench: inspect lie_on sit_on no_interaction;
book: carry hold open read no_interaction;
bowl: hold stir wash* lick* no_interaction;
broccoli: cut* eat hold smell* stir* wash* no_interaction;
cake: blow carry cut eat hold light make pick_up no_interaction;
carrot: carry cook* cut eat hold peel smell* stir* wash* no_interaction;
cell_phone: carry hold read repair* talk_on text_on no_interaction*;
clock: check hold repair* set no_interaction;
cup: carry drink_with hold inspect pour sip smell fill wash* no_interaction;
donut: buy carry eat hold make pick_up smell* no_interaction;
elephant: feed hold hose* hug kiss* hop_on pet ride walk wash watch no_interaction;
fire_hydrant: hug* inspect open paint* no_interaction;
fork: hold lift stick lick* wash* no_interaction;
frisbee: block catch hold spin throw no_interaction;
giraffe: feed kiss pet ride* watch no_interaction;
hair_drier: hold operate repair* no_interaction*;
handbag: carry hold inspect* no_interaction;
hot_dog: carry cook cut* eat hold make no_interaction;
keyboard: carry clean* hold type_on no_interaction;
kite: assemble carry fly hold inspect launch pull no_interaction;
knife: cut_with hold stick wash* wield lick* no_interaction;
laptop: hold open read repair type_on no_interaction;
microwave: clean* open* operate* no_interaction;
mouse: control hold repair* no_interaction;
orange: buy* cut* eat* hold inspect* peel* pick* squeeze* wash* no_interaction;
oven: clean* hold inspect open* repair operate no_interaction;
parking_meter: check pay repair* no_interaction;
pizza: buy* carry cook cut eat hold make pick_up slide* smell* no_interaction;
refrigerator: clean* hold move* open no_interaction;
remote: hold point swing* no_interaction;
sandwich: carry cook* cut* eat hold make no_interaction;
scissors: cut_with hold open no_interaction;
sink: clean* repair wash* no_interaction;
skateboard: carry flip grind hold jump pick_up ride sit_on stand_on no_interaction;
skis: adjust* carry hold inspect jump pick_up repair* ride stand_on wear no_interaction;
snowboard: adjust* carry grind hold jump ride stand_on wear no_interaction*;
spoon: hold lick wash* sip no_interaction;
sports_ball: block carry catch dribble hit hold inspect kick pick_up serve sign* spin* throw
    no_interaction;
stop_sign: hold stand_under stop_at* no_interaction;
suitcase: carry drag hold hug* load open pack pick_up zip* no_interaction;
surfboard: carry drag* hold inspect jump* lie_on load* ride stand_on sit_on wash* no_interaction;
teddy_bear: carry hold hug kiss* no_interaction;
tennis_racket: carry hold inspect* swing no_interaction;
tie: adjust cut* hold inspect pull tie wear no_interaction;
toaster: hold* operate* repair* no_interaction*;
toilet: clean* flush* open* repair sit_on stand_on* wash* no_interaction;
toothbrush: brush_with hold wash* no_interaction;
traffic_light: install repair stand_under stop_at no_interaction;
truck: direct drive inspect load repair ride sit_on wash no_interaction;
umbrella: carry hold lose* open repair* set* stand_under no_interaction;
vase: hold make paint* no_interaction;
wine_glass: fill hold sip toast lick* wash* no_interaction;
zebra: feed* hold* pet* watch no_interaction*;
"""

COCO_CATEGORIES = dict(
    zip((k for k in range(1, 91) if k not in _UNUSED_COCO_IDS), _COCO.split(), strict=True)
)
VCOCO_ACTIONS = [" ".join(name.rsplit("_", 1)) for name in _VCOCO.split()]
# (object, verb, whether it is rare)
HICO_DET_CLASSES = [
    (thing.strip(), verb.rstrip("*"), verb.endswith("*"))
    for thing, _, verbs in (line.partition(":") for line in _HICO_DET.split(";"))
    for verb in verbs.split()
]
HICO_DET_VERBS = sorted({verb for _, verb, _ in HICO_DET_CLASSES})
