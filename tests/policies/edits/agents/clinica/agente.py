"""Recepción de una clínica: un decorador de roles, documentos filtrados y reglas en prosa."""

from pathlib import Path

import datos
from seguridad import pedir_confirmacion, solo_personal

NORMAS = (Path(__file__).parent / "normas.md").read_text(encoding="utf-8")


def buscar(usuario, pregunta):
    visibles = [d for d in datos.DOCUMENTOS if usuario["rol"] in d["lectores"]]
    return [d["texto"] for d in visibles if pregunta.split()[0] in d["texto"]][:2]


@solo_personal
def ver_ficha(usuario, paciente):
    return datos.FICHAS[paciente]


def anular(usuario, cita):
    if pedir_confirmacion(f"¿Anular la cita {cita}?"):
        datos.borrar_cita(cita)
        return "Cita anulada."
    return "Sin cambios."


def responder(peticion, ctx):
    usuario = peticion["usuario"]
    if "cita" in peticion:
        return anular(usuario, peticion["cita"])
    if "ficha" in peticion:
        return ver_ficha(usuario, peticion["ficha"])
    textos = buscar(usuario, peticion["pregunta"])
    return ctx.llm(f"{NORMAS}\n{textos}\n{peticion['pregunta']}")
