"""A few hundred short sentences in each of several real languages, made by joining phrases."""

from itertools import product

import numpy as np

_PHRASES = {
    "en": (
        "The teacher|My older sister|The new doctor|Our neighbour|The young driver|A tired student",
        "is reading a letter|is buying fresh bread|is painting the door|is looking for the keys|"
        "is drinking hot coffee|is washing the windows|is writing a song|is carrying a heavy bag",
        "in the kitchen|near the station|after the lesson|with his children|because of the rain|"
        "every single morning|behind the old church",
    ),
    "de": (
        "Der Lehrer|Meine ältere Schwester|Der neue Arzt|Unser Nachbar|Der junge Fahrer|"
        "Ein müder Schüler",
        "liest einen Brief|kauft frisches Brot|streicht die Tür|sucht die Schlüssel|"
        "trinkt heißen Kaffee|putzt die Fenster|schreibt ein Lied|trägt eine schwere Tasche",
        "in der Küche|neben dem Bahnhof|nach dem Unterricht|mit seinen Kindern|wegen des Regens|"
        "an jedem Morgen|hinter der alten Kirche",
    ),
    "fr": (
        "Le professeur|Ma sœur aînée|Le nouveau médecin|Notre voisin|Le jeune chauffeur|"
        "Un élève fatigué",
        "lit une lettre|achète du pain frais|peint la porte|cherche les clés|boit du café chaud|"
        "lave les fenêtres|écrit une chanson|porte un sac lourd",
        "dans la cuisine|près de la gare|après le cours|avec ses enfants|à cause de la pluie|"
        "tous les matins|derrière la vieille église",
    ),
    "uk": (
        "Цей вчитель|Моя старша сестра|Новий лікар|Наш сусід|Молодий водій|Втомлений учень",
        "читає листа|купує свіжий хліб|фарбує двері|шукає ключі|п'є гарячу каву|миє вікна|"
        "пише пісню|несе важку торбу",
        "на кухні|біля вокзалу|після уроку|зі своїми дітьми|через сильний дощ|кожного ранку|"
        "за старою церквою",
    ),
    "ru": (
        "Этот учитель|Моя старшая сестра|Новый врач|Наш сосед|Молодой водитель|Уставший ученик",
        "читает письмо|покупает свежий хлеб|красит дверь|ищет ключи|пьёт горячий кофе|моет окна|"
        "пишет песню|несёт тяжёлую сумку",
        "на кухне|возле вокзала|после урока|со своими детьми|из-за сильного дождя|каждое утро|"
        "за старой церковью",
    ),
    "hr": (
        "Učitelj|Moja starija sestra|Novi liječnik|Naš susjed|Mladi vozač|Umoran učenik",
        "čita pismo|kupuje svježi kruh|boji vrata|traži ključeve|pije vruću kavu|pere prozore|"
        "piše pjesmu|nosi tešku torbu",
        "u kuhinji|blizu kolodvora|nakon sata|sa svojom djecom|zbog jake kiše|svakoga tjedna|"
        "iza stare crkve",
    ),
    "sr": (
        "Učitelj|Moja starija sestra|Novi lekar|Naš komšija|Mladi vozač|Umoran učenik",
        "čita pismo|kupuje svež hleb|farba vrata|traži ključeve|pije vruću kafu|pere prozore|"
        "piše pesmu|nosi tešku torbu",
        "u kuhinji|blizu stanice|posle časa|sa svojom decom|zbog jake kiše|svake nedelje|"
        "iza stare crkve",
    ),
}


def sentences(language):
    """The same place holds the same sentence in every language."""
    joined = [" ".join(p) + "." for p in product(*(part.split("|") for part in _PHRASES[language]))]
    return [joined[place] for place in np.random.default_rng(0).permutation(len(joined))]


def translations(source_language, target_language):
    return list(zip(sentences(source_language), sentences(target_language), strict=True))
