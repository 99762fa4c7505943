DOCUMENTOS = [
    {"texto": "Horario: de 9 a 14", "lectores": ["paciente", "medico"]},
    {"texto": "Guardias de mayo", "lectores": ["medico"]},
]
FICHAS = {"ana": "alergia al polen"}
CITAS = {"c1": "ana"}


def borrar_cita(cita):
    del CITAS[cita]
